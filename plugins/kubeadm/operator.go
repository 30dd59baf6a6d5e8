package kubeadm

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	keelson "keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// operator implements [keelson.Cluster].
type operator struct {
	*engine
	keelson.Joiners
}

// Members makes do with the API or etcd alone, since it is needed most when one is down.
func (o operator) Members(ctx context.Context, host *sdk.Host) ([]keelson.Member, error) {
	members, apiErr := keelson.RegisteredMembers(ctx, host)
	if o.board.Node.Role == sdk.Worker {
		return members, apiErr
	}
	q, err := localEtcd(ctx, host)
	if err == nil {
		q.List, err = q.KnownMembers(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, apiErr)
	}
	return q.WithDatastore(ctx, members), nil
}

func (o operator) Invite(ctx context.Context, host *sdk.Host, role sdk.Role, expires time.Time) (bootstrap.DropIn, error) {
	if err := keelson.RequireEndpoint(o.board.Cluster); err != nil {
		return bootstrap.DropIn{}, err
	}
	q, err := localQuorum(ctx, host)
	if err != nil {
		return bootstrap.DropIn{}, err
	}
	keys, err := readAuthorityFiles(host)
	if err != nil {
		return bootstrap.DropIn{}, err
	}
	site := bootstrap.Site{CA: heldCA(host), Peers: q.List.Addresses(netip.Addr{})}
	return o.Issue(ctx, host, bootstrap.DropIn{Role: role, Cluster: o.board.Cluster, Site: site}, keys, expires)
}

func (operator) RemoveMember(ctx context.Context, host *sdk.Host, name string) error {
	q, err := localQuorum(ctx, host)
	if err != nil {
		return keelson.ExplainLostQuorum(err)
	}
	return q.RemoveNamed(ctx, host, name)
}

func (o operator) Leave(ctx context.Context, host *sdk.Host) error {
	if err := errors.Join(o.changer.RequireOwnDropIn(host), o.changer.RequireNoChange(host)); err != nil {
		return err
	}
	if state, err := lookAtDisk(host); err != nil {
		return err
	} else if state != controlPlane {
		return o.changer.Record(host, o.changer.Departure(host))
	}
	r, err := readRecord(ctx, host)
	if err != nil {
		return err
	}
	if len(r.Peers) == 0 && o.changer.IsAside(host, keelson.Standalone) {
		return o.changer.Record(host, o.changer.Departure(host))
	} else if len(r.Peers) == 0 || o.board.Cluster.Endpoint == "" {
		return errors.New(`this node is its cluster's only member: "keelson reset" erases the cluster`)
	}
	q, err := o.quorum(ctx, host, r)
	if err != nil {
		return fmt.Errorf("leaving needs %w", err)
	}
	if own, listed := q.Own(); listed {
		if err := q.CanSpare(ctx, own); err != nil {
			return err
		}
	}
	return updateRecord(ctx, host, func(r *record) { r.Phase = leaving })
}

func (o operator) Reset(ctx context.Context, host *sdk.Host, options keelson.ResetOptions) error {
	local, silence := localQuorum(ctx, host)
	if silence == nil && len(local.List) > 1 {
		return keelson.ErrCountedOn
	}
	r, damage := readRecord(ctx, host)
	if damage != nil && !options.Force {
		return fmt.Errorf("%w, or add --force if no other member needs this one", damage)
	}
	if silence != nil && len(r.Peers) > 0 {
		if err := options.RequireUnneeded(ctx, func() (keelson.Quorum, error) { return o.quorum(ctx, host, r) }); err != nil {
			return err
		}
	}
	change := options.Change()
	change.Left = o.config.Site.Founder && len(r.Peers) > 0 // so that it does not take their silence for a new site
	change.Snapshots = o.config.Snapshots.Dir
	return o.changer.RecordReset(ctx, host, change)
}

package k3s

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"time"

	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/durable"
)

// operator implements [engine.Cluster].
type operator struct {
	*driver
	engine.Joiners
}

// Members makes do with the API or etcd alone, since it is needed most when one is down.
func (o operator) Members(ctx context.Context, host *sdk.Host) ([]engine.Member, error) {
	members, apiErr := engine.RegisteredMembers(ctx, host)
	r, err := readRecord(ctx, host)
	if err != nil || !r.isServer() {
		return members, errors.Join(err, apiErr)
	}
	q, err := localEtcd(ctx, host, r)
	if err == nil && !r.Etcd {
		if i := slices.IndexFunc(members, func(m engine.Member) bool { return m.Name == q.Node.Name }); i >= 0 {
			members[i].Datastore = "sqlite"
		}
		return members, apiErr
	} else if err == nil {
		q.List, err = q.KnownMembers(ctx)
	}
	if err != nil {
		return nil, errors.Join(err, apiErr)
	}
	byNode(q.List)
	return q.WithDatastore(ctx, members), nil
}

func askLocal(ctx context.Context, host *sdk.Host) (record, engine.Quorum, error) {
	r, err := readRecord(ctx, host)
	if err != nil {
		return r, engine.Quorum{}, err
	}
	q, err := localQuorum(ctx, host, r)
	return r, q, err
}

func (o operator) Invite(ctx context.Context, host *sdk.Host, role sdk.Role, expires time.Time) (bootstrap.DropIn, error) {
	if err := engine.RequireEndpoint(o.board.Cluster); err != nil {
		return bootstrap.DropIn{}, err
	}
	r, q, err := askLocal(ctx, host)
	if !r.Etcd && r.isServer() || r.Converting {
		err = errors.New(`the data has yet to move from SQLite to etcd: "keelson status" shows what for`)
	}
	if err != nil {
		return bootstrap.DropIn{}, err
	}
	return o.Issue(ctx, host, bootstrap.DropIn{Role: role, Cluster: o.board.Cluster, Site: bootstrap.Site{Peers: q.List.Addresses(netip.Addr{})}}, r.Keys, expires)
}

func (o operator) Snapshot(ctx context.Context, host *sdk.Host) (string, error) {
	return o.snapshots.Take(ctx, host, "manual")
}

func (operator) RemoveMember(ctx context.Context, host *sdk.Host, name string) error {
	_, q, err := askLocal(ctx, host)
	if err != nil {
		return engine.ExplainLostQuorum(err)
	}
	if err := q.RemoveNamed(ctx, host, name); err != nil {
		return err
	}
	return host.Kube.Delete(ctx, passwordSecret(name), sdk.DeleteOptions{})
}

func (o operator) Leave(ctx context.Context, host *sdk.Host) error {
	r, err := readRecord(ctx, host)
	if err := errors.Join(err, o.changer.RequireOwnDropIn(host), o.changer.RequireNoChange(host)); err != nil {
		return err
	}
	switch {
	case !r.isServer(), len(r.Peers) == 0 && o.changer.IsAside(host, engine.Standalone):
		return o.changer.Record(host, o.changer.Departure(host))
	case len(r.Peers) == 0:
		return errors.New(`this node is its cluster's only member: "keelson reset" erases the cluster`)
	}
	q, err := peersQuorum(ctx, host, r)
	if err != nil {
		return fmt.Errorf("leaving needs %w", err)
	}
	if own, listed := q.Own(); listed {
		if err := q.CanSpare(ctx, own); err != nil {
			return err
		}
	}
	return o.update(ctx, host, func(r *record) { r.Leaving = true })
}

func (o operator) Reset(ctx context.Context, host *sdk.Host, options engine.ResetOptions) error {
	r, q, silence := askLocal(ctx, host)
	if silence == nil && len(q.List) > 1 {
		return engine.ErrCountedOn
	}
	if _, damage := readRecord(ctx, host); damage != nil && !options.Force {
		return fmt.Errorf("%w, or add --force if no other member needs this one", damage)
	}
	if silence != nil && len(r.Peers) > 0 {
		if err := options.RequireUnneeded(ctx, func() (engine.Quorum, error) { return peersQuorum(ctx, host, r) }); err != nil {
			return err
		}
	}
	change := options.Change()
	change.Left = o.config.Site.Founder && len(r.Peers) > 0 // so that it does not take their silence for a new site
	change.Snapshots = o.config.Snapshots.Dir
	return o.changer.RecordReset(ctx, host, change)
}

// command has the verbs that only this engine needs.
func (d *driver) command() sdk.Command {
	const usage = "rotate-token | retry-download"
	return sdk.Command{
		Name: engineName, Usage: usage, Summary: "Rotate k3s's server token, or give a failed download another attempt",
		Run: func(ctx context.Context, host *sdk.Host, call sdk.Invocation) (err error) {
			var said string
			switch {
			case slices.Equal(call.Args, []string{"retry-download"}):
				said, err = "The download has another attempt.", durable.Remove(host.Path(failureFile))
			case slices.Equal(call.Args, []string{"rotate-token"}):
				said = `The rotation is on record; "keelson status" shows it. k3s restarts on each server, and pods go on.`
				if _, _, err = askLocal(ctx, host); err == nil {
					err = d.update(ctx, host, func(r *record) { r.Rotating = true })
				}
			default:
				err = errors.New("usage: keelson k3s " + usage)
			}
			if err == nil {
				_, err = fmt.Fprintln(call.Stdout, said)
			}
			return err
		},
	}
}

package membership

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"time"

	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/plugins/internal/nodestate"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// ErrOnlyMember refuses to leave a cluster that has no other member.
var ErrOnlyMember = errors.New(`this node is its cluster's only member: "keelson reset" erases the cluster`)

// Leave refuses unless etcd keeps its quorum without this node.
func (l *Lifecycle) Leave(ctx context.Context, host *sdk.Host) error {
	s, err := l.Engine.State(ctx, host)
	if err := errors.Join(err, s.KindErr, l.requireOwnDropIn(host), l.RequireNoChange(host)); err != nil {
		return err
	}
	switch {
	case s.Kind != Server, len(s.Peers) == 0 && l.HasBackup(host, nodestate.Standalone):
		return l.Record(host, l.Departure(host))
	case len(s.Peers) == 0:
		return ErrOnlyMember
	}
	q, err := l.PeersQuorum(ctx, host, s.Peers)
	if err != nil {
		return fmt.Errorf("leaving needs %w", err)
	}
	if own, listed := q.Own(); listed {
		if err := q.canLose(ctx, own); err != nil {
			return err
		}
	}
	return l.Engine.StartLeaving(ctx, host)
}

// PlanLeave takes a leaving node out of etcd, deletes its Node, and then has its state replaced.
// removed, if given, runs as soon as etcd has removed the member.
func (l *Lifecycle) PlanLeave(ctx context.Context, host *sdk.Host, peers []netip.Addr, removed func() error) plan.Step {
	q, cause := l.PeersQuorum(ctx, host, peers)
	if cause != nil {
		return plan.Await("%v, to leave the cluster", cause)
	}
	if own, listed := q.Own(); listed {
		return plan.Fix(func() error {
			if err := q.RemoveSafely(ctx, own); err != nil || removed == nil {
				return err
			}
			return removed()
		}, "this node is leaving, but is still an etcd member")
	}
	return plan.Fix(func() error {
		remote, err := l.Remote(ctx, host, q.List.Addresses(q.Node.Address))
		if err != nil {
			return err
		}
		if err := remote.deleteNode(ctx, q.Node.Name); err != nil {
			host.Log.Warn(`the Node stays registered: run "keelson cluster remove-member" on a control plane`, "cause", err)
		}
		return l.Record(host, l.Departure(host))
	}, "this node has left etcd")
}

// deleteNode takes a leaving node's Node away, if the API answers.
func (r *Remote) deleteNode(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	_, err := r.Find(ctx, apiServersPath)
	if err == nil {
		_, err = r.Do(ctx, http.MethodDelete, "/api/v1/nodes/"+name, nil)
	}
	return sdk.IgnoreNotFound(err)
}

// requireOwnDropIn refuses to leave a cluster that the node would at once join again.
func (l *Lifecycle) requireOwnDropIn(host *sdk.Host) error {
	if l.Site.Given() && len(l.DropIns(host)) == 0 {
		return fmt.Errorf("the drop-in is not in %s, "+
			"so it cannot be moved away and the node would join again: move it there first", bootstrap.DropInDir)
	}
	return nil
}

// RemoveMember takes a node that is gone out of etcd, if it is there, and deletes its Node.
func (l *Lifecycle) RemoveMember(ctx context.Context, host *sdk.Host, name string) error {
	q, err := l.LocalQuorum(ctx, host)
	if err != nil {
		return fmt.Errorf(`%w; if the quorum is permanently lost, see "keelson cluster restore --survivor"`, err)
	}
	node := sdk.NodeRef(name)
	member, listed := q.List.Find(func(m etcd.Member) bool { return m.String() == name })
	switch {
	case name == q.Node.Name, listed && etcd.Listening(ctx, member.Address()):
		return fmt.Errorf(`%s is running: run "keelson cluster leave" there, or power it off first`, name)
	case listed:
		err = q.RemoveSafely(ctx, member)
	default:
		if _, err = host.Kube.Get(ctx, node); errors.Is(err, sdk.ErrNotFound) {
			return fmt.Errorf(`there is no member %q: "keelson cluster members" lists them`, name)
		}
	}
	if err != nil {
		return err
	}
	return host.Kube.Delete(ctx, node, sdk.DeleteOptions{})
}

// Reset refuses while other members need this one's vote.
func (l *Lifecycle) Reset(ctx context.Context, host *sdk.Host, options nodestate.ResetOptions) error {
	local, silence := l.LocalQuorum(ctx, host)
	if silence == nil && len(local.List) > 1 {
		return errors.New(`the cluster counts on this node's vote: run "keelson cluster leave" first`)
	}
	s, damage := l.Engine.State(ctx, host)
	if damage != nil && !options.Force {
		return fmt.Errorf("%w, or add --force if no other member needs this one", damage)
	}
	// The node's own etcd may be silent for a moment only, so its peers must show that they can do without it.
	if silence != nil && len(s.Peers) > 0 && !options.Force {
		if err := l.requireUnneeded(ctx, host, s.Peers); err != nil {
			return fmt.Errorf("%w; if this node's data is of no more use, add --force", err)
		}
	}
	change := options.Change()
	change.Left = l.Site.Founder && len(s.Peers) > 0 // so that it does not take their silence for a new site
	change.Snapshots = l.Snapshots.Dir
	return l.RecordReset(ctx, host, change)
}

func (l *Lifecycle) requireUnneeded(ctx context.Context, host *sdk.Host, peers []netip.Addr) error {
	q, err := l.PeersQuorum(ctx, host, peers)
	if err != nil {
		return fmt.Errorf("a reset needs %w", err)
	}
	return q.canMissOwn(ctx)
}

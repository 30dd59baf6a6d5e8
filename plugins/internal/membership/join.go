package membership

import (
	"context"
	"fmt"
	"net/netip"

	"keelson.dev/keelson/plugins/internal/nodestate"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/recovery"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

// Starter is an engine's part in the first steps of a node that has no cluster.
type Starter interface {
	// PlanStandalone returns the step that founds a cluster which has no endpoint, and so no other nodes.
	PlanStandalone(host *sdk.Host) plan.Step
	// Found stores that this node founds the cluster of its site. No other node has one.
	Found(host *sdk.Host) error
	// PlanJoin returns the next step into a cluster that has answered, and that has these API servers.
	PlanJoin(ctx context.Context, host *sdk.Host, cluster *Remote, servers []netip.Addr) (plan.Step, error)
}

// Past is what the disk of a node that has no cluster still shows of one.
type Past struct {
	// Peers are the etcd members that it has known.
	Peers []netip.Addr
	// SeenCluster keeps the node from telling the founder that the site is new.
	SeenCluster bool
}

// PlanFoundOrJoin has a node that has no cluster join the one that answers, found or restore one, or wait.
func (l *Lifecycle) PlanFoundOrJoin(ctx context.Context, host *sdk.Host, s Starter, past Past) (plan.Step, error) {
	offer, err := recovery.Offered(ctx, host)
	if err != nil {
		return plan.Step{}, err
	}
	restores := l.restoresInstead(offer)
	mayFound := len(past.Peers) == 0 && (restores || l.Site.MayFound(l.Board.Node.Role))
	switch {
	case mayFound && restores && l.Board.Cluster.Endpoint == "":
		return l.planRecovery(ctx, host, offer), nil
	case !mayFound && !l.Site.Given() && len(past.Peers) == 0:
		return AwaitDropIn(), nil
	case mayFound && l.Board.Cluster.Endpoint == "":
		return s.PlanStandalone(host), nil
	}
	remote, err := l.Remote(ctx, host, past.Peers)
	if err != nil {
		return plan.Step{}, err
	}
	switch servers, cause := l.Admit(ctx, host, remote, past); {
	case cause == nil:
		return s.PlanJoin(ctx, host, remote, servers)
	case mayFound:
		return l.foundUnlessHeard(ctx, host, remote, cause, offer, func() error { return s.Found(host) }), nil
	default:
		return l.AwaitCluster(ctx, host, cause), nil
	}
}

// Admit returns the addresses of the cluster's API servers if this node can join, and else what it has to wait for.
func (l *Lifecycle) Admit(ctx context.Context, host *sdk.Host, remote *Remote, past Past) ([]netip.Addr, error) {
	if past.SeenCluster || len(past.Peers) > 0 {
		return remote.admit(ctx, host)
	}
	return l.admitBlank(ctx, host, remote)
}

// AwaitDropIn is for a blank node that may not found a cluster.
func AwaitDropIn() plan.Step {
	return plan.Report(sdk.Waiting(`a drop-in in %s, and then "keelson reload"; "keelson cluster invite" prints one`,
		bootstrap.DropInDir))
}

// AwaitReturn is for a blank node that has left a cluster.
func AwaitReturn() plan.Step {
	return plan.Report(sdk.Waiting(`%s. This node has left a cluster, and founds none until "keelson reset"`,
		AwaitDropIn().Status.Message))
}

// planSwitchCluster is for a cluster of one that has been given another cluster's drop-in.
// Its own cluster keeps running until the other has accepted that.
func (l *Lifecycle) planSwitchCluster(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	if l.Site.Founder {
		return plan.Refuse(`the drop-in founds a site, but this node has a cluster already: ` +
			`remove it and grow that cluster with "keelson cluster invite", or erase the cluster with "keelson reset"`), nil
	}
	if l.HasBackup(host, nodestate.Standalone) {
		return plan.Refuse(`the state of an earlier cluster is still in a backup folder: ` +
			`run "keelson cluster leave" to get it back, or "keelson reset --factory"`), nil
	}
	other, err := NewRemote(l.Site, l.Site.Authorities, l.Board.Cluster.Endpoint, nil)
	if err != nil {
		return plan.Step{}, err
	}
	_, cause := l.admitBlank(ctx, host, other)
	if cause == nil && l.Site.Key != "" {
		if _, err := other.Authorities(ctx); err != nil {
			cause = fmt.Errorf("a drop-in that opens the cluster's keys: %w", err)
		}
	}
	if cause != nil {
		return l.orAbandon(host, plan.Await("%v", cause)), nil
	}
	change := nodestate.Change{Why: "save this node's own cluster before it joins another", Backup: nodestate.Standalone}
	return l.Begin(host, change), nil
}

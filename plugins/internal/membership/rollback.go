package membership

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"time"

	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/plugins/internal/nodestate"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
)

// AwaitCluster is a wait in the course of a join.
func (l *Lifecycle) AwaitCluster(ctx context.Context, host *sdk.Host, what error) plan.Step {
	return l.OrRollBack(ctx, host, plan.Await("%v", what), nil)
}

// OrRollBack bounds a step of a join that can still be rolled back, whether it waits or fails.
// removeSelf, if given, first takes the node off etcd's list.
func (l *Lifecycle) OrRollBack(ctx context.Context, host *sdk.Host, next plan.Step, removeSelf func() error) plan.Step {
	if !l.JoinMayRollBack(host) || !l.mayGiveUp(host) {
		return next
	}
	goBack := func(after string) error {
		if removeSelf != nil {
			if err := removeSelf(); err != nil {
				return err
			}
		}
		return l.recordRollback(host, after)
	}
	switch {
	case next.Do != nil:
		return plan.Step{Status: next.Status, Do: func() error {
			err := next.Do()
			// Nothing would try again after a permanent failure.
			if err != nil && ctx.Err() == nil && (l.overdue() || errors.Is(err, sdk.ErrPermanent)) {
				return goBack(fmt.Sprintf("it had failed (%v)", err))
			}
			return err
		}}
	case l.overdue():
		return plan.Fix(func() error { return goBack(l.waited(next)) }, "the join has had its time")
	}
	return next
}

// orAbandon drops a join that has had its time before it could begin.
func (l *Lifecycle) orAbandon(host *sdk.Host, wait plan.Step) plan.Step {
	if !l.overdue() || !l.mayGiveUp(host) {
		return wait
	}
	return l.Begin(host, l.rollback(nodestate.Change{}, l.waited(wait)))
}

func (l *Lifecycle) mayGiveUp(host *sdk.Host) bool {
	return l.Site.GiveUpAfter != 0 && len(l.DropIns(host)) > 0
}

func (l *Lifecycle) overdue() bool { return time.Since(l.Started) >= l.Site.GiveUpAfter }

func (l *Lifecycle) waited(wait plan.Step) string {
	return fmt.Sprintf("waiting %s for %s", l.Site.GiveUpAfter, wait.Status.Message)
}

// recordRollback has the next boot bring back the node's own cluster.
func (l *Lifecycle) recordRollback(host *sdk.Host, after string) error {
	back := nodestate.Change{Backup: nodestate.DatedLabel("failed-join"), BringBack: nodestate.Standalone}
	return l.Record(host, l.rollback(back, after))
}

func (l *Lifecycle) rollback(back nodestate.Change, after string) nodestate.Change {
	back.Why, back.DropIn = "go back to this node's own cluster", true
	back.Note = fmt.Sprintf("a join was rolled back after %s, and its drop-in is now in %s", after, l.UsedDropInDir())
	return back
}

// JoinDeadlineName is the name of what [Lifecycle.DeadlineComponents] returns.
const JoinDeadlineName = "join-deadline"

// DeadlineComponents has, on a node with a drop-in, one that rolls back a join which is stalled outside
// its own steps, as on a kubelet that does not start. withdraw runs first, and its error stops that.
func (l *Lifecycle) DeadlineComponents(withdraw func(context.Context, *sdk.Host) error) []sdk.Component {
	if !l.Site.Given() {
		return nil
	}
	component := l.UnlessChanging(func(ctx context.Context, host *sdk.Host) (plan.Step, error) {
		if !l.JoinMayRollBack(host) || !l.mayGiveUp(host) {
			return plan.Done(), nil
		}
		// A step that waits or fails gives up first, since it can name its cause.
		limit := l.Site.GiveUpAfter + l.Site.GiveUpAfter/10
		if left := limit - time.Since(l.Started); left > 0 {
			return plan.Report(sdk.Ready().WithRecheck(left)), nil
		}
		return plan.Fix(func() error {
			readiness, _ := host.Facts.Readiness(ctx) // it only sharpens the note
			if err := withdraw(ctx, host); err != nil {
				return err
			}
			after := fmt.Sprintf("it had stalled for %s (%s)", limit, readiness.Reason)
			return l.recordRollback(host, after)
		}, "the join has not finished in %s", limit), nil
	}).Component(JoinDeadlineName, sdk.Identity)
	component.BestEffort = true
	return []sdk.Component{component}
}

// Withdraw takes this node's learner off etcd's list. It refuses if the node
// may have been given a vote, unless its peers show that it has none.
func (l *Lifecycle) Withdraw(ctx context.Context, host *sdk.Host, peers []netip.Addr, mayVote bool) error {
	q, err := l.PeersQuorum(ctx, host, peers)
	own, listed := q.List.Find(func(m etcd.Member) bool { return m.Address() == q.Node.Address })
	switch {
	case mayVote && err != nil:
		return fmt.Errorf("the cluster may count on this node's vote, so rolling back its join needs %w", err)
	case listed && own.IsLearner:
		return q.RemoveSafely(ctx, own)
	case listed && mayVote:
		return errors.New(`this node has its vote in etcd, so its join stands; "keelson cluster leave" undoes it`)
	}
	return nil
}

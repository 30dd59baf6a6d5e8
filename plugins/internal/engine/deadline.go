package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"keelson.dev/keelson/plugins/internal/etcd"
	"keelson.dev/keelson/sdk"
)

// JoinDeadlineName is the name of what [Changer.DeadlineComponents] returns.
const JoinDeadlineName = "join-deadline"

// DeadlineComponents has, on a node with a drop-in, one that rolls back a join which is stalled outside
// its own steps, as on a kubelet that does not start. withdraw runs first, and its error stops that.
func (c *Changer) DeadlineComponents(withdraw func(context.Context, *sdk.Host) error) []sdk.Component {
	if !c.Site.Given() {
		return nil
	}
	component := c.UnlessChanging(func(ctx context.Context, host *sdk.Host) (Step, error) {
		if !c.OnTrial(host) || !c.mayGiveUp(host) {
			return Done(), nil
		}
		// A step that waits or fails gives up first, since it can name its cause.
		limit := c.Site.GiveUpAfter + c.Site.GiveUpAfter/10
		if left := limit - time.Since(c.Started); left > 0 {
			return Step{Status: sdk.Ready().WithRecheck(left)}, nil
		}
		return Mend(func() error {
			readiness, _ := host.Facts.Readiness(ctx) // it only sharpens the note
			if err := withdraw(ctx, host); err != nil {
				return err
			}
			after := fmt.Sprintf("it had stalled for %s (%s)", limit, readiness.Reason)
			return c.Record(host, c.rollback(Change{Aside: DatedLabel("failed-join"), Back: Standalone}, after))
		}, "the join has not finished in %s", limit), nil
	}).Component(JoinDeadlineName, sdk.Identity)
	component.BestEffort = true
	return []sdk.Component{component}
}

// Withdraw takes this node's learner off etcd's list. It refuses if the node
// may have been given a vote, unless its peers show that it has none.
func Withdraw(ctx context.Context, mayVote bool, askPeers func() (Quorum, error)) error {
	q, err := askPeers()
	own, listed := q.List.Find(func(m etcd.Member) bool { return m.Address() == q.Node.Address })
	switch {
	case mayVote && err != nil:
		return fmt.Errorf("the cluster may count on this node's vote, so rolling back its join needs %w", err)
	case listed && own.IsLearner:
		return q.Dismiss(ctx, own)
	case listed && mayVote:
		return errors.New(`this node has its vote in etcd, so its join stands; "keelson cluster leave" undoes it`)
	}
	return nil
}

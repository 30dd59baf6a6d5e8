package engine

import (
	"context"
	"errors"
	"fmt"
	"time"

	"keelson.dev/keelson/sdk"
)

// OnTrial says whether a join that fails may go back. One that has once succeeded never does.
func (d Disk) OnTrial(host *sdk.Host) bool {
	found, _ := Exists(host, d.trialFile())
	return found && d.IsAside(host, Standalone)
}

// EndTrial keeps the node from going back by itself to the cluster that it had before.
func (d Disk) EndTrial(host *sdk.Host) error { return Erase(host, d.trialFile()) }

// AwaitCluster is a wait in the course of a join.
func (c *Changer) AwaitCluster(ctx context.Context, host *sdk.Host, what error) Step {
	return c.OrGoBack(ctx, host, Await("%v", what), nil)
}

// OrGoBack bounds a step of a join that is on trial, whether it waits or fails.
// unseat, if given, first takes the node off etcd's list.
func (c *Changer) OrGoBack(ctx context.Context, host *sdk.Host, next Step, unseat func() error) Step {
	if !c.OnTrial(host) || !c.mayGiveUp(host) {
		return next
	}
	goBack := func(after string) error {
		if unseat != nil {
			if err := unseat(); err != nil {
				return err
			}
		}
		return c.Record(host, c.rollback(Change{Aside: DatedLabel("failed-join"), Back: Standalone}, after))
	}
	switch {
	case next.Do != nil:
		return Step{Status: next.Status, Do: func() error {
			err := next.Do()
			// Nothing would try again after a permanent failure.
			if err != nil && ctx.Err() == nil && (c.overdue() || errors.Is(err, sdk.ErrPermanent)) {
				return goBack(fmt.Sprintf("it had failed (%v)", err))
			}
			return err
		}}
	case c.overdue():
		return Mend(func() error { return goBack(c.waited(next)) }, "the join has had its time")
	}
	return next
}

// orGiveUp drops a join that has had its time before it could begin.
func (c *Changer) orGiveUp(host *sdk.Host, wait Step) Step {
	if !c.overdue() || !c.mayGiveUp(host) {
		return wait
	}
	return c.Begin(host, c.rollback(Change{}, c.waited(wait)))
}

func (c *Changer) mayGiveUp(host *sdk.Host) bool {
	return c.Site.GiveUpAfter != 0 && len(c.DropIns(host)) > 0
}

func (c *Changer) overdue() bool { return time.Since(c.Started) >= c.Site.GiveUpAfter }

func (c *Changer) waited(wait Step) string {
	return fmt.Sprintf("waiting %s for %s", c.Site.GiveUpAfter, wait.Status.Message)
}

func (c *Changer) rollback(back Change, after string) Change {
	back.Why, back.DropIn = "go back to this node's own cluster", true
	back.Note = fmt.Sprintf("a join was rolled back after %s, and its drop-in is now in %s", after, c.UsedDropInDir())
	return back
}

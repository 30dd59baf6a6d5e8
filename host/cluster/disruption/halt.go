package disruption

import (
	"context"
	"errors"
	"fmt"
	"time"

	"keelson.dev/keelson/sdk"
)

// idlePoll paces the waits for Recover, whose steps are a few calls to the API.
const idlePoll = 50 * time.Millisecond

// Halt takes the cluster's lock and asks every Guard, and then calls hold, which
// has to make Options.Stopped true. It neither cordons nor evicts. The lock lasts
// until the engine has been let run and the device is ready, in this boot or a later one.
func (k *Keeper) Halt(ctx context.Context, outage sdk.Outage, hold func() error) error {
	outage.Action = sdk.Stop
	a := &attempt{Keeper: k, Outage: outage}
	if !poll(ctx, k.busy.TryLock) {
		if err := a.unlessForced(ctx, errBusy); err != nil {
			return err
		}
		return hold()
	}
	defer k.changes.Changed(struct{}{})
	defer k.busy.Unlock()
	// The API of a lone node may be the very thing that a restart is to mend.
	if err := a.readCluster(ctx); err != nil && !k.Lone() {
		if err := a.unlessForced(ctx, err); err != nil {
			return err
		}
	}
	if len(a.members) <= 1 {
		if err := a.unlessForced(ctx, a.askGuards(ctx)); err != nil {
			return err
		}
		return hold()
	}
	before, err := k.intent(ctx)
	if err = a.unlessForced(ctx, err); err != nil {
		return err
	}
	if err = a.reserve(ctx, before); err == nil {
		err = hold()
	}
	return k.undoFailed(ctx, before, err)
}

// reserve leaves an earlier outage on record, since that holds the lock at least as long.
func (a *attempt) reserve(ctx context.Context, before intent) error {
	now := before
	if !before.Done || before.Alone {
		now = intent{Action: sdk.Stop, Reason: a.Reason, BootID: a.BootID, Cordoned: before.Cordoned}
	}
	return a.inTurn(ctx,
		func() error { return a.remember(ctx, now) },
		func() error { return a.takeLock(ctx, now) },
		func() error { return a.askGuards(ctx) },
		func() error {
			now.Done = true
			return a.remember(ctx, now)
		},
	)
}

// AwaitRelease gives Recover a moment to release the lock of a stop, so that the
// next node can be stopped as soon as this one is ready. It says if that did not happen.
func (k *Keeper) AwaitRelease(ctx context.Context) []string {
	if poll(ctx, func() bool {
		i := k.known.Load()
		return i == nil || i.Action != sdk.Stop
	}) {
		return nil
	}
	return k.Warnings()
}

// poll reports whether done became true within a step's time.
func poll(ctx context.Context, done func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	for !done() {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(idlePoll):
		}
	}
	return true
}

var errBusy = errors.New("this node is being drained or put back already: wait for that to end")

// undoFailed puts the node back in service after a failure, unless it was out before.
func (k *Keeper) undoFailed(ctx context.Context, before intent, failure error) error {
	if failure == nil || before.Done {
		return failure
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stepTimeout)
	defer cancel()
	if err := k.restore(ctx, false); err != nil {
		return fmt.Errorf("%w\nthe node goes back in service as soon as it can: %w", failure, err)
	}
	return failure
}

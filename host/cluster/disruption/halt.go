package disruption

import (
	"context"
	"errors"
	"fmt"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/retry"
)

// idlePoll paces the waits for Recover, whose steps are a few calls to the API.
const idlePoll = 50 * time.Millisecond

// Halt takes the cluster's lock and asks every Guard, and then calls stop, which
// has to make Options.Stopped true. It neither cordons nor evicts. The lock lasts
// until the engine has been let run and the device is ready, in this boot or a later one.
func (m *Manager) Halt(ctx context.Context, outage sdk.Outage, stop func() error) error {
	outage.Action = sdk.Stop
	a := &attempt{Manager: m, Outage: outage}
	if !poll(ctx, m.busy.TryLock) {
		if err := a.unlessForced(ctx, errBusy); err != nil {
			return err
		}
		return stop()
	}
	defer m.changes.Changed(struct{}{})
	defer m.busy.Unlock()
	// The API of a lone node may be the very thing that a restart is to fix.
	if err := a.readCluster(ctx); err != nil && !m.Lone() {
		if err := a.unlessForced(ctx, err); err != nil {
			return err
		}
	}
	if len(a.members) <= 1 {
		if err := a.unlessForced(ctx, a.askGuards(ctx)); err != nil {
			return err
		}
		return stop()
	}
	before, err := m.intent(ctx)
	if err = a.unlessForced(ctx, err); err != nil {
		return err
	}
	if err = a.reserve(ctx, before); err == nil {
		err = stop()
	}
	return m.undoFailed(ctx, before, err)
}

// reserve keeps an earlier outage stored, since that holds the lock at least as long.
func (a *attempt) reserve(ctx context.Context, before intent) error {
	now := before
	if !before.Done || before.Alone {
		now = intent{Action: sdk.Stop, Reason: a.Reason, BootID: a.BootID, Cordoned: before.Cordoned}
	}
	return a.inOrder(ctx,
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
func (m *Manager) AwaitRelease(ctx context.Context) []string {
	if poll(ctx, func() bool {
		i := m.known.Load()
		return i == nil || i.Action != sdk.Stop
	}) {
		return nil
	}
	return m.Warnings()
}

// poll reports whether done became true within a step's time.
func poll(ctx context.Context, done func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	for !done() {
		if retry.Sleep(ctx, idlePoll) != nil {
			return false
		}
	}
	return true
}

var errBusy = errors.New("this node is being drained or put back already: wait for that to end")

// undoFailed puts the node back in service after a failure, unless it was out before.
func (m *Manager) undoFailed(ctx context.Context, before intent, failure error) error {
	if failure == nil || before.Done {
		return failure
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stepTimeout)
	defer cancel()
	if err := m.restore(ctx, false); err != nil {
		return fmt.Errorf("%w\nthe node goes back in service as soon as it can: %w", failure, err)
	}
	return failure
}

package trial

import (
	"context"
	"reflect"
	"time"

	"keelson.dev/keelson/host/daemon/feature"
	"keelson.dev/keelson/host/services/state"
	"keelson.dev/keelson/host/upgrades/baseline"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/retry"
)

const (
	baselineKey = "baseline"
	// recordGap keeps a boot, and a component that flaps, from wearing the flash.
	recordGap = time.Minute
)

// Register loads the baseline, and adds the loop that keeps it up to date.
func (c *Checker) Register(ctx context.Context, registry *feature.Registry) {
	history, err := state.Load[baseline.History](ctx, c.State, baselineKey)
	if err != nil {
		c.Log.Warn("cannot read what worked before this boot", "cause", err)
	}
	c.history.Store(&history)
	registry.Go(c.keepRecording)
}

func (c *Checker) keepRecording(ctx context.Context) {
	defer c.RecordBaseline(context.WithoutCancel(ctx))
	for retry.Sleep(ctx, recordGap) == nil {
		_, changed := c.Running.Scheduler.Statuses()
		c.RecordBaseline(ctx)
		select {
		case <-ctx.Done():
		case <-changed:
		}
	}
}

// RecordBaseline stores what works now. It does nothing without OS slots, during a trial, or before a reboot.
func (c *Checker) RecordBaseline(ctx context.Context) {
	v, device := c.Reporter.Brief()
	if v.Snapshot == nil || !v.Has(sdk.Slot) || c.GoingDown() {
		return
	}
	if slot, _ := c.Running.Unready(ctx, v, sdk.Slot); slot != nil {
		return
	}
	if onTrial, err := sdk.OnTrial(ctx, c.Facts); onTrial || err != nil {
		return
	}
	c.change(ctx, func(h baseline.History) baseline.History {
		return h.Observe(c.OSImage().Version, c.required(ctx, v, device))
	})
}

// Adopt keeps what another release has published on the Node, if that is the release before this trial.
func (c *Checker) Adopt(ctx context.Context, release string, verdict baseline.Verdict) {
	if release == "" || release == c.OSImage().Version {
		return
	}
	if onTrial, _ := sdk.OnTrial(ctx, c.Facts); onTrial { // it fails only while nothing runs
		c.change(ctx, func(h baseline.History) baseline.History { return h.Adopt(release, verdict) })
	}
}

// NoteShared remembers what the cluster runs of a cluster-scoped component.
func (c *Checker) NoteShared(component string, shared baseline.Shared) {
	c.shared.Store(component, shared)
}

// FoundBroken reports whether a component may have been broken before this release.
func (c *Checker) FoundBroken(component string) bool {
	return c.history.Load().FoundBroken(c.OSImage().Version, component)
}

func (c *Checker) change(ctx context.Context, change func(baseline.History) baseline.History) {
	c.saving.Lock()
	defer c.saving.Unlock()
	before := *c.history.Load()
	after := change(before)
	if reflect.DeepEqual(before, after) {
		return
	}
	c.history.Store(&after)
	if err := state.Save(ctx, c.State, baselineKey, after); err != nil {
		c.Log.Warn("cannot record what works, for the next release's trial", "cause", err)
	}
}

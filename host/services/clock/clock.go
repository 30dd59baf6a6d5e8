// Package clock repairs what a jump of the wall clock breaks. Devices boot in 1970, and are set right later.
package clock

import (
	"context"
	"time"

	"keelson.dev/keelson/host/daemon/feature"
	"keelson.dev/keelson/host/services/pods"
	"keelson.dev/keelson/host/services/watch"
	"keelson.dev/keelson/sdk"
)

// Repairer reacts to jumps of the clock.
type Repairer struct {
	feature.Env
	Watcher  *watch.Watcher
	Runtime  sdk.Containers
	Services sdk.Services
}

// Register runs every Check after a jump, since any may have read the time, as of a certificate.
func (r Repairer) Register(registry *feature.Registry) {
	jumped, meter := make(chan struct{}, 1), stepMeter{last: time.Now()}
	err := r.Watcher.OnClockJump(func() {
		r.Log.Info("the clock was set; checking everything again")
		r.Running.Scheduler.Recheck()
		select {
		case jumped <- struct{}{}:
		default:
		}
	})
	if err != nil {
		r.Log.Warn("a jump of the clock will be noticed late", "cause", err)
	}
	registry.Follow(r.Log, r.dropMisdatedPods)
	registry.Go(func(ctx context.Context) {
		for {
			select {
			case <-ctx.Done():
				return
			case <-jumped:
				tokenRenewer{r.Env, r.Services}.afterStep(ctx, meter.read())
			}
		}
	})
}

// dropMisdatedPods is called again whenever a container starts or ends. The
// clock may have been set back at any time before, also while the device was off.
func (r Repairer) dropMisdatedPods(ctx context.Context) (time.Duration, error) {
	if _, err := r.Facts.Output(ctx, sdk.Runtime, sdk.OutputCgroupDriver); err != nil {
		return 0, nil //nolint:nilerr // the runtime is not ready, and this is called again when it is
	}
	if _, err := r.Runtime.Running(ctx, ""); err != nil {
		return 0, err
	}
	dropped, err := pods.DropMisdated(ctx, r.Root)
	if len(dropped) > 0 && err == nil {
		r.Log.Info("the clock was set back; removed dead containers that would keep their pods from starting",
			"of", dropped)
	}
	return 0, err
}

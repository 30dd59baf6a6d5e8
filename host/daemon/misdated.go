package daemon

import (
	"context"
	"time"

	"keelson.dev/keelson/host/services/pods"
	"keelson.dev/keelson/sdk"
)

// dropMisdatedPods is called again whenever a container starts or ends. The
// clock may have been set back at any time before, also while the device was off.
func (d *daemon) dropMisdatedPods(ctx context.Context) (time.Duration, error) {
	if _, err := (facts{d}).Output(ctx, sdk.Runtime, sdk.OutputCgroupDriver); err != nil {
		return 0, nil //nolint:nilerr // the runtime is not ready, and this is called again when it is
	}
	if _, err := (containers{d}).Running(ctx, ""); err != nil {
		return 0, err
	}
	dropped, err := pods.DropMisdated(ctx, d.Root)
	if len(dropped) > 0 && err == nil {
		d.Log.Info("the clock was set back; removed dead containers that would keep their pods from starting",
			"of", dropped)
	}
	return 0, err
}

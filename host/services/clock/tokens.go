package clock

import (
	"context"
	"slices"
	"time"

	"keelson.dev/keelson/host/daemon/feature"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/retry"
)

const (
	// tokenLeeway is how far in the future a service account's token may start before the API server refuses it.
	tokenLeeway = time.Minute
	// siteFollows is the time for the other nodes to step too. Until they have, new tokens may be no better.
	siteFollows = 2 * time.Minute
)

// stepMeter measures steps of the wall clock against the monotonic one.
type stepMeter struct{ last time.Time }

// read returns the sum of the steps since it was last called.
func (m *stepMeter) read() time.Duration {
	before, now := m.last, time.Now()
	m.last = now
	return now.Round(0).Sub(before.Round(0)) - now.Sub(before)
}

// tokenRenewer gets pods new tokens after a step back. The kubelet renews a token by its dates, so it
// would keep one that starts in the future until the clock has caught up. It forgets them when it restarts.
type tokenRenewer struct {
	feature.Env
	services sdk.Services
}

func (t tokenRenewer) afterStep(ctx context.Context, step time.Duration) {
	if step > -tokenLeeway || len(t.runningKubelets(ctx)) == 0 || retry.Sleep(ctx, siteFollows) != nil {
		return
	}
	for _, service := range t.runningKubelets(ctx) {
		t.Log.Info("the clock was set back; restarting a service so that pods get new tokens", "service", service)
		if err := t.services.Restart(ctx, service); err != nil {
			t.Log.Warn("pods may have tokens that are not valid yet", "cause", err)
		}
	}
}

func (t tokenRenewer) runningKubelets(ctx context.Context) (services []string) {
	v := t.Running.Latest()
	if v.Snapshot == nil {
		return nil
	}
	for _, node := range v.Graph.Providers(sdk.Kubelet) {
		if v.Tasks[node.Name].Paused == "" {
			services = append(services, node.Services...)
		}
	}
	return slices.DeleteFunc(services, func(service string) bool {
		status, err := t.services.Status(ctx, service)
		return err != nil || !status.Running
	})
}

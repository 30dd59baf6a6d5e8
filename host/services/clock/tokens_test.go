package clock

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/host/daemon/feature"
	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest/memhost"
)

func TestAStepBackGetsPodsNewTokens(t *testing.T) {
	for name, c := range map[string]struct {
		step                  time.Duration
		runsBefore, runsAfter bool
		paused                string
		wantRestart           bool
	}{
		"back":                    {-8 * time.Hour, true, true, "", true},
		"within the leeway":       {-30 * time.Second, true, true, "", false},
		"forward":                 {8 * time.Hour, true, true, "", false},
		"before the kubelet runs": {-8 * time.Hour, false, true, "", false},
		"stopped meanwhile":       {-8 * time.Hour, true, false, "", false},
		"paused":                  {-8 * time.Hour, true, true, "paused", false},
	} {
		synctest.Test(t, func(t *testing.T) {
			log, device := hclog.NewNullLogger(), memhost.New(t.TempDir())
			kubelet := sdk.Component{Name: "agent", Provides: []string{sdk.Kubelet}, Services: []string{"agent"}}
			described := []graph.Description{{Plugin: "engine", Components: []sdk.Component{kubelet}}}
			state := running.NewState(log)
			ended, end := context.WithCancel(t.Context())
			end() // no task is to run
			state.Publish(ended, &running.View{
				Snapshot: &catalog.Snapshot{Graph: graph.Build(described, sdk.Worker)},
				Tasks:    map[string]*scheduler.Task{"agent": {Name: "agent", Paused: c.paused, Stopped: "by the test"}},
			})
			device.Services.SetStatus("agent", sdk.ServiceStatus{Running: c.runsBefore})
			go tokenRenewer{feature.Env{Log: log, Running: state}, device.Services}.afterStep(t.Context(), c.step)
			synctest.Wait()
			device.Services.SetStatus("agent", sdk.ServiceStatus{Running: c.runsAfter})
			early := device.Writes()
			time.Sleep(siteFollows)
			synctest.Wait()
			if late := device.Writes(); len(early) > 0 || slices.Contains(late, "restart agent") != c.wantRestart {
				t.Errorf("%s: at once %q, and later %q", name, early, late)
			}
		})
	}
}

package liveness_test

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/liveness"
	"keelson.dev/keelson/sdk/plugintest/memhost"
)

func TestASilentServiceIsRestartedWithAGrowingTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		device, monitor := memhost.New(t.TempDir()), &liveness.Monitor{Service: "daemon"}
		restarts := func() bool {
			if err := monitor.Ensure(t.Context(), device.Host(), ""); err != nil {
				t.Fatal(err)
			}
			return slices.Equal(device.Writes(), []string{"stop daemon", "start daemon"})
		}
		hang := func(ctx context.Context) sdk.Status { <-ctx.Done(); return sdk.Waiting("an answer") }
		wantRestartAfter := func(timeout time.Duration) {
			t.Helper()
			monitor.Check(t.Context(), hang)
			time.Sleep(timeout / 2)
			if status := monitor.Check(t.Context(), hang); status.Ready || status.Drifted || restarts() {
				t.Fatalf("half-way through %s: %+v", timeout, status)
			}
			time.Sleep(timeout / 2)
			if status := monitor.Check(t.Context(), hang); !status.Drifted || !restarts() {
				t.Fatalf("no restart after %s: %+v", timeout, status)
			}
		}
		restarts()
		wantRestartAfter(time.Minute)
		wantRestartAfter(2 * time.Minute)
		if !monitor.Check(t.Context(), func(context.Context) sdk.Status { return sdk.Ready() }).Ready {
			t.Fatal("an answer is not enough")
		}
		wantRestartAfter(time.Minute)
	})
}

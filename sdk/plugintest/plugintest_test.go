package plugintest_test

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
)

func pluginOf(component sdk.Component) sdk.Plugin {
	component.Name = "c"
	return sdk.Definition[struct{}]{Name: "p", Components: func(*sdk.Setup, struct{}) ([]sdk.Component, error) {
		return []sdk.Component{component}, nil
	}}
}

// failingT keeps a failure from the real test.
type failingT struct {
	*testing.T
	failure string
}

func (t *failingT) Fatalf(format string, args ...any) {
	t.failure = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestConvergeCatchesABadComponent(t *testing.T) {
	for want, component := range map[string]sdk.Component{
		"a second Apply of c must change nothing, but did: restart s": {
			Apply: func(ctx context.Context, host *sdk.Host) error { return host.Services.Restart(ctx, "s") },
		},
		"Check of c must change nothing, but did: write /x": {
			Check: func(_ context.Context, host *sdk.Host) (sdk.Status, error) {
				return sdk.Ready(), host.WriteFile("/x", nil, 0o600)
			},
		},
		"c is still waiting for DaemonSet a/b to exist": {ReadyWhen: []sdk.Condition{sdk.DaemonSetReady("a", "b")}},
		"not applicable: no card":                       {NotApplicable: "no card"},
	} {
		inner, done := &failingT{T: t}, make(chan struct{})
		go func() {
			defer close(done)
			plugintest.Start(inner, pluginOf(component), "").Converge("c")
		}()
		if <-done; !strings.Contains(inner.failure, want) {
			t.Errorf("got %q, want %q", inner.failure, want)
		}
	}
}

func TestOutputsLogsAndRemoval(t *testing.T) {
	device := plugintest.Start(t, pluginOf(sdk.Component{
		Provides: []string{"storage"}, Objects: []sdk.Object{exporter()},
		Check: func(_ context.Context, host *sdk.Host) (sdk.Status, error) {
			host.Log.Info("looked")
			return sdk.Ready().WithOutput("class", "fast"), nil
		},
	}), "")
	device.Converge("c")
	class, err := device.Facts.Output(t.Context(), "storage", "class")
	if class != "fast" || !strings.Contains(device.Log(), "c: looked") {
		t.Errorf("got output %q, %v, and log %q", class, err, device.Log())
	}
	for _, dryRun := range []bool{true, false} {
		device.Remove("c", sdk.Removal{DryRun: dryRun})
		if kept := device.Kube.Object(exporter().Ref()) != nil; kept != dryRun {
			t.Errorf("dry run: %t; the object is kept: %t", dryRun, kept)
		}
	}
}

func TestACheckThatATestCallsItselfMustNotWriteEither(t *testing.T) {
	for want, write := range map[string]func(*sdk.Host) error{
		"write /new":    func(host *sdk.Host) error { return host.WriteFile("/new", nil, 0o600) },
		"write /folder": func(host *sdk.Host) error { return os.Mkdir(host.Path("/folder"), 0o700) },
		"write /same":   func(host *sdk.Host) error { return os.WriteFile(host.Path("/same"), []byte("a"), 0o644) },
	} {
		device := plugintest.Start(t, pluginOf(sdk.Component{
			Check: func(_ context.Context, host *sdk.Host) (sdk.Status, error) { return sdk.Ready(), write(host) },
		}), "")
		device.WriteFile("/same", "a")
		if err := os.Chtimes(device.Path("/same"), time.Time{}, time.Unix(1, 0)); err != nil {
			t.Fatal(err)
		}
		_, err := device.Component("c").Check(t.Context(), device.Host())
		if fmt.Sprint(err) != "Check of c must change nothing, but did: "+want {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOnlyAChangeToWhatWasReadThroughTheHostMakesACheckDue(t *testing.T) {
	device := plugintest.Start(t, pluginOf(sdk.Component{
		Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			_, _ = os.ReadFile(host.Path("/unwatched"))
			return host.CheckFile(ctx, "/watched", nil)
		},
	}), "")
	for path, want := range map[string]bool{"/unwatched": false, "/watched": true} {
		device.Check("c")
		if device.WriteFile(path, "new"); device.CheckIsDue("c") != want {
			t.Errorf("after a change to %s, CheckIsDue is not %t", path, want)
		}
	}
}

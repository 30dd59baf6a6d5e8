package plugintest_test

import (
	"context"
	"fmt"
	"runtime"
	"strings"
	"testing"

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
	if class, err := device.Facts.Output(t.Context(), "storage", "class"); class != "fast" || !strings.Contains(device.Log(), "c: looked") {
		t.Errorf("got output %q, %v, and log %q", class, err, device.Log())
	}
	for _, dryRun := range []bool{true, false} {
		device.Remove("c", sdk.Removal{DryRun: dryRun})
		if kept := device.Kube.Object(exporter().Ref()) != nil; kept != dryRun {
			t.Errorf("dry run: %t; the object is kept: %t", dryRun, kept)
		}
	}
}

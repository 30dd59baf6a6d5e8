package facts

import (
	"errors"
	"testing"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wellknown"
)

func TestFaultsTellWhatIsBrokenFromWhatIsNotThere(t *testing.T) {
	f := Facts{Running: running.NewState(hclog.NewNullLogger())}
	f.Running.Latest().Snapshot = &catalog.Snapshot{Graph: graph.Build([]graph.Description{
		{Plugin: "broken", Fault: "a bad table"},
		{Plugin: "sound", Components: []sdk.Component{{Name: "live"}, {Name: "elsewhere", NotApplicable: "not here"}}},
	}, sdk.ControlPlane)}
	for key, want := range map[string]string{wellknown.PluginNode("broken"): "a bad table", "live": ""} {
		if got, err := f.Output(t.Context(), wellknown.Faults, key); got != want || err != nil {
			t.Errorf("%s: got %q and %v, want %q", key, got, err, want)
		}
	}
	for _, key := range []string{wellknown.PluginNode("sound"), "elsewhere", "unknown"} {
		if _, err := f.Output(t.Context(), wellknown.Faults, key); !errors.Is(err, sdk.ErrNotFound) {
			t.Errorf("%s: got %v, want not found", key, err)
		}
	}
}

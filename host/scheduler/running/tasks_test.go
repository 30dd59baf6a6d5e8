package running

import (
	"context"
	"testing"
	"time"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/sdk"
)

func TestOnlyACheckThatWouldWakeAPluginIsRarer(t *testing.T) {
	check := func(context.Context, *sdk.Host) (sdk.Status, error) { return sdk.Ready(), nil }
	v := NewView(&catalog.Snapshot{
		Plugins: map[string]*catalog.Plugin{"light": {Info: sdk.Info{Stateless: true}}, "heavy": {}},
		Graph: graph.Build([]graph.Description{
			{Plugin: "light", Components: []sdk.Component{{Name: "light", Check: check}, {Name: "declared"}}},
			{Plugin: "heavy", Components: []sdk.Component{{Name: "heavy", Check: check}}},
		}, sdk.Worker),
	})
	for name, want := range map[string]time.Duration{"light": 30 * time.Minute, "declared": 0, "heavy": 0} {
		if got := v.Tasks[name].ReadyPeriod; got != want {
			t.Errorf("%s has the period %s, want %s", name, got, want)
		}
	}
}

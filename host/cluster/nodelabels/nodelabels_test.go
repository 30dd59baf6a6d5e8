package nodelabels_test

import (
	"fmt"
	"testing"

	"keelson.dev/keelson/host/cluster/nodelabels"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest/memhost"
)

func TestWorkerShedsItsOwnTaintsAndNoOthers(t *testing.T) {
	api := memhost.New(t.TempDir()).Kube
	node := sdk.Object{
		"apiVersion": "v1", "kind": "Node", "metadata": sdk.Object{"name": "w"},
		"spec": sdk.Object{"taints": []sdk.Object{
			{"key": "registered", "effect": "NoSchedule"},
			{"key": "quarantine", "effect": "NoSchedule"},
		}},
	}
	api.Put(node)
	for _, step := range []struct {
		keys []string
		want string
	}{
		{[]string{"registered"}, "[registered quarantine]"},
		{[]string{"quarantine", "added"}, "[quarantine added]"},
		{nil, "[quarantine]"},
	} {
		var wanted nodelabels.Request
		for _, key := range step.keys {
			wanted.Taints = append(wanted.Taints, sdk.Taint{Key: key, Effect: "NoSchedule"})
		}
		if err := nodelabels.Set(t.Context(), api, map[string]nodelabels.Request{"w": wanted}); err != nil {
			t.Fatal(err)
		}
		var keys []string
		for _, taint := range api.Object(node.Ref()).Objects("spec", "taints") {
			keys = append(keys, taint.String("key"))
		}
		if fmt.Sprint(keys) != step.want {
			t.Fatalf("wanting %v left %v", step.keys, keys)
		}
	}
}

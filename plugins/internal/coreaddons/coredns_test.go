package coreaddons

import (
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/plugintest/memhost"
)

func TestCoreDNSToleratesATaintOnlyIfEveryNodeHasOne(t *testing.T) {
	device := memhost.New(t.TempDir())
	for _, taints := range [][]any{{sdk.Object{"key": "dedicated", "effect": "NoSchedule"}}, nil} {
		node := sdk.Object{"apiVersion": "v1", "kind": "Node", "spec": sdk.Object{"taints": taints}}
		node.Set(fmt.Sprint("node", len(taints)), "metadata", "name")
		device.Kube.Put(node)
		objects, err := CoreDNS{API: API{Cluster: memhost.DefaultBoard().Cluster}}.render(t.Context(), device.Host())
		if err != nil {
			t.Fatal(err)
		}
		got := fmt.Sprint(manifest.PodSpec(ofKind(objects, "Deployment"))["tolerations"])
		if strings.Contains(got, "dedicated") != (taints != nil) {
			t.Errorf("after a node with the taints %v: %s", taints, got)
		}
	}
}

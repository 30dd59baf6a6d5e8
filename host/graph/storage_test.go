package graph_test

import (
	"encoding/json"
	"slices"
	"testing"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wellknown"
)

func TestWhoHasAUseForClaimsOfNoClass(t *testing.T) {
	const class = `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: `
	const volume = `{apiVersion: v1, kind: PersistentVolume, metadata: {name: `
	g := graph.Build([]graph.Description{{Plugin: "board", Components: []sdk.Component{
		{Name: "api", Provides: []string{sdk.KubernetesAPI}},
		{Name: "broken", Provides: []string{wellknown.Storage}, Invalid: "its files are missing"},
		objects("default", class+`a, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}}`),
		objects("named", class+`b}}`),
		objects("static", volume+`c}}`),
		objects("static-named", volume+`d}, spec: {storageClassName: manual}}`),
	}}}, sdk.ControlPlane)
	var owners wellknown.ClassOwners
	err := json.Unmarshal(g.Contributions(wellknown.DefaultClassOwners), &owners)
	slices.Sort(owners.Components)
	if err != nil || !slices.Equal(owners.Components, []string{"broken", "default", "static"}) {
		t.Errorf("got %q: %v", owners.Components, err)
	}
}

package manifests_test

import (
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
)

const account = "{apiVersion: v1, kind: ServiceAccount, metadata: {name: a}}\n"

func refsOf(c sdk.Component) string {
	var refs []string
	for _, object := range c.Objects {
		refs = append(refs, object.Ref().String())
	}
	return strings.Join(refs, ", ") + c.Invalid
}

func TestNamespacePlacesObjectsAndReadiness(t *testing.T) {
	device := start(t, files{"app/a.yaml": account + `---
{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: a}}
---
{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: sites.example.com},
  spec: {group: example.com, scope: Cluster, names: {kind: Site}}}
---
{apiVersion: example.com/v1, kind: Site, metadata: {name: a}}
---
{apiVersion: example.com/v1, kind: Node, metadata: {name: a}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: old, annotations: {keelson.dev/stage: "-1"}}}
`, "app/component.toml": `namespace = "shop"
patches = [
  {kind = "ConfigMap", name = "a", merge.metadata.namespace = "shop"},
  {kind = "ServiceAccount", namespace = "shop", name = "a", merge.metadata.labels.a = "b"},
]
ready = [
  {kind = "Node", name = "a"},
  {api_version = "v1", kind = "Secret", name = "b"},
  {api_version = "v1", kind = "Secret", namespace = "other", name = "b"},
  {api_version = "v1", kind = "Node", name = "b"},
]`})
	app := device.Component("app")
	var awaited []sdk.Ref
	for _, condition := range app.ReadyWhen {
		awaited = append(awaited, condition.Object)
	}
	for _, c := range [][2]string{
		{
			refsOf(app), "ServiceAccount shop/a, ClusterRole a, CustomResourceDefinition sites.example.com, Site a, Node shop/a",
		},
		{refsOf(device.Component("app-pre-1")), "Namespace shop, ConfigMap shop/a"},
		{fmt.Sprint(awaited), "[Node shop/a Secret shop/b Secret other/b Node b]"},
	} {
		if c[0] != c[1] {
			t.Errorf("got %s, want %s", c[0], c[1])
		}
	}
}

func TestNamespaceIsMadeOnceOrRefused(t *testing.T) {
	const own = "---\n{apiVersion: v1, kind: Namespace, metadata: {name: shop}}"
	for _, c := range []struct{ namespace, manifest, want string }{
		{"shop", account + own, "ServiceAccount shop/a, Namespace shop"},
		{"kube-system", account, "ServiceAccount kube-system/a"},
		{"Shop", account, dir + `app/component.toml:1: namespace: "Shop" is not the name`},
		{"shop", workload("a", ""), dir + `app/component.toml:1: namespace: DaemonSet default/a is not in "shop"`},
	} {
		device := start(t, files{"app/a.yaml": c.manifest, "app/component.toml": `namespace = "` + c.namespace + `"`})
		if got := refsOf(device.Component("app")); !strings.HasPrefix(got, c.want) {
			t.Errorf("got %s, want %s", got, c.want)
		}
	}
	if app := start(t, files{"app/component.toml": `namespace = "shop"`}).Component("app"); app.Objects != nil {
		t.Errorf("a folder without manifests has %s, and would prune the rest", refsOf(app))
	}
}

func TestNamespaceYieldsToAnotherDefinition(t *testing.T) {
	device := start(t, files{
		"app/a.yaml": account, "app/component.toml": `namespace = "shop"`,
		"base/a.yaml": "{apiVersion: v1, kind: Namespace, metadata: {name: shop, labels: {a: b}}, spec: {}}",
	})
	for name, want := range map[string]string{"app": "true", "base": ""} {
		metadata := device.Component(name).Objects[0].Object("metadata")
		if metadata.String("annotations", sdk.CreateOnly) != want || metadata.String("labels", "a") != "b" {
			t.Errorf("%s has %v", name, metadata)
		}
	}
}

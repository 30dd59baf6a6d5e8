package manifest_test

import (
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

const addOn = `
{apiVersion: apps/v1, kind: Deployment, metadata: {name: operator, namespace: ns},
  spec: {replicas: 3, template: {spec: {
  initContainers: [{name: init, image: "example.com:5000/init@sha256:ab"}],
  containers: [{name: main, image: "example.com/main:1", args: [a, b],
    env: [{name: AGENT, value: "example.com/agent:1"}, {name: HOST, value: "busybox:80"}],
    volumeMounts: [{name: v, mountPath: /a}, {name: v, mountPath: /b}]}]}}}}
---
{apiVersion: batch/v1, kind: CronJob, metadata: {name: job, namespace: ns},
  spec: {jobTemplate: {spec: {template: {spec: {
  containers: [{name: job, image: "example.com/main:1"}],
  volumes: [{name: data, image: {reference: "example.com/data:1"}}]}}}}}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: helper, namespace: ns},
  data: {pod: "- image: busybox\n  name: busybox\n"}}
`

func override(t *testing.T, table string) ([]sdk.Object, error) {
	t.Helper()
	overrides, err := sdk.DecodeConfig([]byte(table), manifest.Overrides{})
	if err != nil {
		t.Fatal(err)
	}
	original := manifest.MustParse("f", []byte(addOn))
	objects, err := overrides.Apply(original)
	if canonical(t, original) != canonical(t, manifest.MustParse("f", []byte(addOn))) {
		t.Error("the original objects changed")
	}
	return objects, err
}

func TestImagesAreReplacedWhereverTheyAreNamed(t *testing.T) {
	objects, err := override(t, `{"replace_images":{"example.com/main":"x/main:2","example.com:5000/init":"x/init:2",
		"example.com/agent:1":"x/agent:2","busybox":"x/busybox:2"}}`)
	if err != nil {
		t.Fatal(err)
	}
	got := fmt.Sprint(manifest.Images(objects), manifest.Containers(objects[0])[1]["env"], objects[2]["data"])
	const want = "[example.com/data:1 x/init:2 x/main:2] " +
		"[map[name:AGENT value:x/agent:2] map[name:HOST value:busybox:80]] " +
		"map[pod:- image: x/busybox:2\n  name: busybox\n]"
	if got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestPatchMergesNamedItemsByName(t *testing.T) {
	objects, err := override(t, `{"patches":[
		{"kind":"CronJob","name":"job","merge":{"$patch":"delete"}},
		{"kind":"ConfigMap","name":"helper","merge":{"data":{"$patch":"replace","a":"b"}}},
		{"kind":"Deployment","namespace":"ns","name":"operator",
		"merge":{"spec":{"replicas":{"$patch":"delete"},"template":{"spec":{
			"initContainers":[],
			"containers":[{"name":"main","args":["c"],"volumeMounts":[{"name":"v","mountPath":"/b","readOnly":true}],
				"env":[{"name":"NEW","value":"1"},{"name":"AGENT","$patch":"delete"}]}]}}}}}]}`)
	if err != nil || names(objects) != "operator helper" {
		t.Fatalf("got %s, %v", names(objects), err)
	}
	const want = `[{"template":{"spec":{"containers":[{"args":["c"],` +
		`"env":[{"name":"HOST","value":"busybox:80"},{"name":"NEW","value":"1"}],` +
		`"image":"example.com/main:1","name":"main",` +
		`"volumeMounts":[{"mountPath":"/a","name":"v"},{"mountPath":"/b","name":"v","readOnly":true}]}],` +
		`"initContainers":[]}}},{"a":"b"}]`
	if got := canonical(t, []any{objects[0]["spec"], objects[1]["data"]}); got != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
}

func TestAnOverrideThatMissesIsAMistake(t *testing.T) {
	const operator = `{"patches":[{"kind":"Deployment","name":"operator",`
	for _, c := range []struct{ table, want string }{
		{`{"replace_images":{"example.com/mian":"x"}}`, `no manifest names this image; did you mean "example.com/main"?`},
		{`{"replace_images":{"busybox":""}}`, `"" is not the name of an image`},
		{
			`{"patches":[{"kind":"deployment","name":"operator"}]}`,
			`patches.0: the manifests have no deployment operator; did you mean "Deployment operator"?`,
		},
		{operator + `"merge":{}}]}`, "merge is missing"},
		{operator + `"merge":{"$patch":"drop"}}]}`, `must be "delete" or "replace"`},
		{operator + `"merge":{"metadata":{"$patch":"delete"}}}]}`, "without its apiVersion, kind or name"},
		{
			operator + `"merge":{"spec":{"template":{"spec":{"containers":[{"name":"mian"}]}}}}}]}`,
			`has no container "mian"`,
		},
	} {
		if objects, err := override(t, c.table); objects != nil || !strings.Contains(fmt.Sprint(err), c.want) {
			t.Errorf("%s gave %v; want %s", c.table, err, c.want)
		}
	}
}

package kube_test

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"keelson.dev/keelson/host/hosttest/testenv"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

const repeats = `ports: [{name: http, containerPort: 80}, {name: metrics, containerPort: 80}],
  env: [{name: A, value: a}, {name: B, value: $(A)}, {name: A, value: b}]`

func withContainer(workload, fields string) string {
	return strings.Replace(workload, "ports: [{containerPort: 80}]", fields, 1)
}

func TestAFileGivesTheObjectThatKubectlMakes(t *testing.T) {
	kubectl, r := testenv.Program(t, "kubectl"), newRig(t)
	r.apply(strings.Replace(widgetCRD, "x-kubernetes-preserve-unknown-fields: true",
		"properties: {spec: {type: object, properties: {size: {type: integer}, parts: {type: object}}}}", 1),
		widget("first"))
	const named = "metadata: {name: x, namespace: $id}\n"
	for name, text := range map[string]string{
		"no last line break": "apiVersion: v1\nkind: Secret\n" + named + "stringData:\n  id: |\n    last line",
		"Windows":            "apiVersion: v1\r\nkind: ConfigMap\r\n" + named + "data:\r\n  id: |\r\n    a\r\n    b",
		"keys and dates":     "apiVersion: v1\nkind: ConfigMap\n" + named + "data: {1: 2026-01-02, on: 1:30, 0x10: =}",
		"null in a Secret":   "apiVersion: v1\nkind: Secret\n" + named + "stringData: {a: b, c: }",
		"null in a map":      "apiVersion: v1\nkind: ConfigMap\n" + named + "data: {a: b, c: }",
		"null in a resource": "apiVersion: $id.test/v1\nkind: Widget\n" + named + "spec: {size: 1, parts: }",
		"null in a pod":      "---\n" + withContainer(deployment, "env: , resources: {limits: {cpu: }}"),
		"repeats":            "---\n" + withContainer(deployment, repeats),
		"repeats in a pod": "---\n" + strings.Replace(deployment, "spec: {containers",
			"spec: {imagePullSecrets: [{name: a}, {name: a}], "+
				"hostAliases: [{ip: 192.0.2.1, hostnames: [a]}, {ip: 192.0.2.1, hostnames: [b]}], containers", 1),
	} {
		objects, err := manifest.Parse(name, []byte(r.expand(text)))
		r.must(err)
		take := func() sdk.Object {
			live, err := r.admin.Get(r.ctx(), objects[0].Ref())
			r.must(err)
			r.must(r.admin.Delete(r.ctx(), live.Ref(), sdk.DeleteOptions{}))
			delete(live, "metadata")
			return live
		}
		command := exec.CommandContext(r.ctx(), kubectl,
			"--kubeconfig", r.server.Kubeconfig, "--cache-dir", t.TempDir(), "apply", "-f", "-")
		command.Stdin = strings.NewReader(r.expand(text))
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("%s: %v: %s", name, err, output)
		}
		want := take()
		set := kube.Set{Name: r.id + "-x", Manager: "keelson-test", Objects: objects}
		if err := r.client.ApplySet(r.ctx(), set); err != nil {
			t.Errorf("%s: %v", name, err)
		} else if diff := cmp.Diff(want, take()); diff != "" {
			t.Errorf("%s (-kubectl +ours):\n%s", name, diff)
		}
	}
}

func TestAnObjectWithRepeatsIsKeptLikeAnyOther(t *testing.T) {
	r := newRig(t)
	container := func() sdk.Object { return manifest.Containers(r.live(deployment))[0] }
	wantLists := func(ports, variables int) {
		t.Helper()
		if c := container(); len(c.Objects("ports")) != ports || len(c.Objects("env")) != variables {
			t.Fatalf("got %v", c)
		}
	}
	r.apply(deployment)
	r.patch(deployment, "", `{spec: {replicas: 3}}`)
	set := r.apply(withContainer(deployment, repeats))
	wantLists(2, 3)
	if live := r.live(deployment); live.Int("spec", "replicas") != 3 || live.Int("metadata", "generation") != 3 {
		t.Errorf("it took more than one change, or lost another's field: %v", live)
	}
	r.status(deployment, `{observedGeneration: 3}`)
	r.wantWaiting(r.check(set), "to have its pods ready")

	r.patch(deployment, "", `{spec: {template: {spec: {containers: [{name: main, image: "web:1"}]}}}}`)
	r.wantDrift(r.check(set))
	r.must(r.client.ApplySet(r.ctx(), set))
	wantLists(2, 3)
	r.apply(withContainer(deployment, "ports: [{containerPort: 81}]"))
	wantLists(1, 0)

	r.wantWaiting(r.check(r.apply(strings.Replace(job("a"), "name: main", "name: main, "+repeats, 1))), "to complete")
}

package memhost_test

import (
	"errors"
	"fmt"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest/memhost"
	"keelson.dev/keelson/sdk/private/wire"
)

func object(t *testing.T, kind, name, fields string) sdk.Object {
	t.Helper()
	o, err := wire.DecodeObject([]byte(fields))
	want(t, err, "<nil>")
	o.Merge(sdk.Object{"apiVersion": "v1", "kind": kind, "metadata": sdk.Object{"name": name}})
	return o
}

func want[T any](t *testing.T, got T, text string) {
	t.Helper()
	if fmt.Sprint(got) != text {
		t.Errorf("got %v, want %s", got, text)
	}
}

func TestSelectors(t *testing.T) {
	kube := memhost.New(t.TempDir()).Kube
	kube.Put(
		object(t, "Pod", "a", `{"metadata": {"labels": {"x.io/app": "one"}}, "spec": {"nodeName": "n"}}`),
		object(t, "Pod", "b", `{"metadata": {"labels": {"x.io/app": "two", "tier": ""}}}`),
		object(t, "Pod", "c", `{}`), object(t, "Node", "d", `{}`),
	)
	for selectors, names := range map[[2]string]string{
		{"", ""}: "abc", {"x.io/app", ""}: "ab", {"!x.io/app", ""}: "c", {"x.io/app==one", ""}: "a",
		{"x.io/app != one", ""}: "bc", {"x.io/app in (one, two),tier=", ""}: "b", {"x.io/app notin (two)", ""}: "ac",
		{"", "spec.nodeName=n"}: "a", {"", "spec.nodeName=,metadata.name!=b"}: "c", {"a b", ""}: "error",
	} {
		pods, err := kube.List(t.Context(), sdk.Query{
			APIVersion: "v1", Kind: "Pod", Labels: selectors[0], Fields: selectors[1],
		})
		got := ""
		for _, pod := range pods {
			got += pod.Ref().Name
		}
		if err != nil {
			got = "error"
		}
		want(t, got, names)
	}
}

func TestApplyKeepsOthersFieldsAndWithdrawsItsOwn(t *testing.T) {
	device := memhost.New(t.TempDir())
	first := object(t, "Thing", "t", `{"spec": {"a": 1, "b": {"c": 2}}}`)
	second := object(t, "Thing", "t", `{"spec": {"a": 1}}`)
	want(t, device.Kube.Apply(t.Context(), first), "<nil>")
	device.Kube.Edit(first.Ref(), func(o sdk.Object) { o.Set("theirs", "spec", "z") })
	want(t, device.Kube.Apply(t.Context(), second, second), "<nil>")
	want(t, device.Kube.Object(first.Ref())["spec"], "map[a:1 z:theirs]")
	want(t, device.Kube.Object(first.Ref()).Int("metadata", "generation"), "3")
	want(t, device.Writes(), "[apply Thing t apply Thing t]")
}

func TestPatchesPreconditionsAndFinalizers(t *testing.T) {
	kube, thing := memhost.New(t.TempDir()).Kube, object(t, "Thing", "t", `{"metadata": {"finalizers": ["f"]}}`)
	kube.Put(thing)
	patch := func(kind sdk.PatchType, body string) error {
		_, err := kube.Patch(t.Context(), thing.Ref(), sdk.Patch{Type: kind, Body: []byte(body)})
		return err
	}
	want(t, errors.Is(patch(sdk.MergePatch, `{"metadata": {"resourceVersion": "0"}}`), sdk.ErrConflict), "true")
	want(t, errors.Is(kube.Delete(t.Context(), thing.Ref(), sdk.DeleteOptions{UID: "other"}), sdk.ErrConflict), "true")
	want(t, patch(sdk.StrategicPatch, `{"spec": {"list": []}}`) != nil, "true")
	want(t, kube.Delete(t.Context(), thing.Ref(), sdk.DeleteOptions{}), "<nil>")
	want(t, patch(sdk.JSONPatch, `[{"op": "remove", "path": "/metadata/finalizers/0"}]`), "<nil>")
	want(t, errors.Is(patch(sdk.MergePatch, `{}`), sdk.ErrNotFound), "true")
}

func TestConditions(t *testing.T) {
	kube, deployment := memhost.New(t.TempDir()).Kube, object(t, "Deployment", "d", `{"spec": {"a.b": [7]}}`)
	ref := deployment.Ref()
	conditions := []sdk.Condition{
		{Object: ref}, {Object: ref, Type: "Available"}, {Object: ref, JSONPath: `{.spec.a\.b[0]}`, Value: "7"},
		{Object: ref, JSONPath: `{.status.conditions[?(@.type=="Available")].status}`},
	}
	met := func() (ready []bool) {
		for _, condition := range conditions {
			status, err := kube.Check(t.Context(), condition)
			want(t, err, "<nil>")
			ready = append(ready, status.Ready)
		}
		return ready
	}
	kube.Put(deployment)
	want(t, met(), "[false false true false]")
	kube.MarkReady()
	kube.SetCondition(ref, "Available", "True")
	want(t, met(), "[true true true true]")
	kube.Edit(ref, func(o sdk.Object) { o.Set(true, "spec", "new") })
	want(t, met(), "[false false false false]")
}

func TestASetIsRepairedAndPruned(t *testing.T) {
	device := memhost.New(t.TempDir())
	set := device.Kube.Set("c")
	objects := []sdk.Object{
		object(t, "Thing", "a", `{"spec": 1}`), object(t, "Thing", "b", `{}`), object(t, "Namespace", "n", `{}`),
	}
	want(t, set.Apply(t.Context(), objects), "<nil>")
	device.Kube.Edit(objects[0].Ref(), func(o sdk.Object) { o["spec"] = 2 })
	status, _ := set.Check(t.Context(), objects)
	want(t, status.Message, "Thing a differs from its manifest")
	device.Writes()
	want(t, set.Apply(t.Context(), objects[:1]), "<nil>")
	want(t, device.Writes(), "[apply Thing a delete Thing b]")
}

func TestContributionsMerge(t *testing.T) {
	facts := memhost.New(t.TempDir()).Facts
	facts.Contribute(
		sdk.EngineSettings{SANs: []string{"a"}, Kubelet: sdk.Object{"maxPods": 9}}.Contribution(),
		sdk.EngineSettings{SANs: []string{"b", "a"}}.Contribution(),
	)
	merged, _ := facts.Contributions(t.Context(), sdk.EngineFiles)
	want(t, string(merged), `{"kubelet":{"maxPods":9},"sans":["a","b"]}`)
	facts.Contribute(sdk.EngineSettings{Kubelet: sdk.Object{"maxPods": 1}}.Contribution())
	_, err := facts.Contributions(t.Context(), sdk.EngineFiles)
	want(t, err, "merge the contributions to engine-files: kubelet.maxPods is both 9 and 1")
}

// The contract test has no real init system, so this follows what package initsys does.
func TestServicesAreNamedAndRestartedAsOnADevice(t *testing.T) {
	device, ctx := memhost.New(t.TempDir()), t.Context()
	services := device.Services
	want(t, services.Ensure(ctx, "a.service", "one"), "<nil>")
	services.Crash("a")
	want(t, errors.Join(services.Ensure(ctx, "a", ""), services.Ensure(ctx, "a", "one")), "<nil>")
	want(t, device.Writes(), "[start a.service start a]")
	want(t, errors.Is(services.Stop(ctx, "a b"), sdk.ErrPermanent), "true")
	services.Uninstall("a")
	err := services.Restart(ctx, "a")
	want(t, errors.Is(err, sdk.ErrNotFound) && errors.Is(err, sdk.ErrPermanent), "true")
}

package descheduler

import (
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/plugins/internal/addonkit/recipetest"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/plugintest"
)

func deployment() sdk.Ref { return sdk.DeploymentReady(namespace, name).Object }

func newDevice(t *testing.T) *plugintest.Device {
	t.Helper()
	device := plugintest.New(t, New())
	addontest.Install(t, device.Root, name)
	return device
}

func TestEveryVersion(t *testing.T) {
	recipetest.Recipe{
		Name: name, Device: newDevice, Workload: deployment(),
		Images: func(v addon.Version) []string { return []string{"registry.k8s.io/descheduler/descheduler:" + v.Tag()} },
	}.Test(t)
}

func TestItRunsOnlyWhilePodsHaveSomewhereToGo(t *testing.T) {
	device := newDevice(t)
	device.Describe("")
	wantReplicas := func(want int64, when string) {
		t.Helper()
		device.Converge(name)
		if got := device.Kube.Object(deployment()).Int("spec", "replicas"); got != want {
			t.Errorf("%d replicas %s, want %d", got, when, want)
		}
	}
	device.Facts.SetMembers(sdk.Member{Name: "a"}, sdk.Member{Name: "w", Role: sdk.Witness})
	wantReplicas(0, "with one node and a witness")
	device.Facts.SetMembers(sdk.Member{Name: "a"}, sdk.Member{Name: "b"})
	wantReplicas(1, "with two nodes")
	device.Kube.Put(sdk.Object{
		"apiVersion": "v1", "kind": "Node", "metadata": sdk.Object{"name": "b"}, "spec": sdk.Object{"unschedulable": true},
	})
	wantReplicas(0, "during a drain")
	addontest.WantText(t, fmt.Sprint(device.Check(name).Warnings), "node b is cordoned")
}

func TestThePolicyIsCautiousUnlessTheBoardHasItsOwn(t *testing.T) {
	device := newDevice(t)
	device.Describe(`interval = "90s"`)
	objects := device.Render(name)
	addontest.WantText(t, addon.Find(objects, "ConfigMap", configMap).String("data", "policy.yaml"), `"nodeFit": true`,
		"PodsWithPVC", "role!=witness")
	args := strings.Join(manifest.Containers(addon.Find(objects, "Deployment", name))[0].Strings("args"), " ")
	if !strings.HasSuffix(args, "--descheduling-interval 1m30s") || strings.Contains(args, "5m") {
		t.Errorf("the arguments are %s", args)
	}
	if addon.Find(objects, "Role", "descheduler-role") != nil {
		t.Error("it may read Secrets that it has no use for")
	}

	device.Describe(`policy = { metricsProviders = [{ source = "Prometheus" }], profiles = [{ name = "own" }] }`)
	objects = device.Render(name)
	policy := addon.Find(objects, "ConfigMap", configMap).String("data", "policy.yaml")
	if !strings.Contains(policy, "own") || strings.Contains(policy, "nodeFit") {
		t.Errorf("the policy is %s", policy)
	}
	addontest.WantText(t, addon.Find(objects, "Role", "descheduler-role").Ref().Namespace, namespace)
}

func TestItIsNotReadyBeforeItHasOutlivedReadingItsPolicy(t *testing.T) {
	device := newDevice(t)
	device.Describe("")
	probe := manifest.Containers(addon.Find(device.Render(name), "Deployment", name))[0].Object("readinessProbe")
	if probe.String("httpGet", "path") != "/healthz" || probe.Int("initialDelaySeconds") == 0 {
		t.Errorf("its readiness probe is %v", probe)
	}
}

func TestBadTablesAreRefused(t *testing.T) {
	device := plugintest.New(t, New())
	addontest.WantRefusal(t, device, `interval = "0s"`, "interval")
	addontest.WantRefusal(t, device, `policy.profile = []`, "profiles")
}

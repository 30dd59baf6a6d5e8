package cdi

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/plugintest"
)

func configRef() sdk.Ref { return sdk.Ref{APIVersion: apiVersion, Kind: "CDIConfig", Name: "config"} }

// deployed returns a device on which the operator has done its work.
func deployed(t *testing.T, version addon.Version, config string) *plugintest.Device {
	t.Helper()
	device := addontest.Start(t, New(), fmt.Sprintf("version = %q\n%s", version, config))
	device.Apply(name)
	for _, ref := range append(device.Component(name).ReadyWhen, sdk.Condition{Object: configRef()}) {
		addontest.Put(device, `{apiVersion: %s, kind: %s, metadata: {namespace: %q, name: %s}}`,
			ref.Object.APIVersion, ref.Object.Kind, ref.Object.Namespace, ref.Object.Name)
	}
	tag := version.Tag()
	addontest.Set(device, resourceRef(),
		sdk.Object{"phase": "Deployed", "operatorVersion": tag, "targetVersion": tag, "observedVersion": tag}, "status")
	for condition, status := range map[string]string{"Available": "True", "Progressing": "False", "Degraded": "False"} {
		device.Kube.SetCondition(resourceRef(), condition, status)
	}
	device.Converge(name)
	return device
}

func newest(t *testing.T) addon.Version {
	return slices.MaxFunc(addontest.Versions(t, name), addon.Version.Compare)
}

func TestEveryVersionConvergesWithAllItsImages(t *testing.T) {
	addontest.EachVersion(t, name, func(t *testing.T, version addon.Version) {
		device := deployed(t, version, `feature_gates = ["DataVolumeClaimAdoption"]`)
		var want []string
		for _, image := range []string{
			"apiserver", "cloner", "controller", "importer", "operator", "uploadproxy", "uploadserver",
		} {
			want = append(want, "quay.io/kubevirt/cdi-"+image+":"+version.Tag())
		}
		if images := device.Component(name).Images; !slices.Equal(images, want) {
			t.Errorf("the images are %q, want %q", images, want)
		}
		gates := device.Kube.Object(resourceRef()).Strings("spec", "config", "featureGates")
		if !slices.Contains(gates, "DataVolumeClaimAdoption") || !slices.Contains(gates, "HonorWaitForFirstConsumer") {
			t.Errorf("the gates are %q, want the board's and upstream's", gates)
		}
	})
}

func TestDeployedWhileDegradedIsNotReady(t *testing.T) {
	device := deployed(t, newest(t), "")
	device.Kube.SetCondition(resourceRef(), "Degraded", "True")
	addontest.WantWait(t, device.Check(name), "Degraded=False")
}

func TestAnUpgradeIsNotReadyOnTheOldStatus(t *testing.T) {
	versions := addontest.Versions(t, name)
	device := deployed(t, versions[0], "")
	device.Describe(fmt.Sprintf("version = %q", versions[1]))
	device.Apply(name)
	device.Kube.MarkReady()
	addontest.WantWait(t, device.Check(name), "to reach "+versions[1].Tag())

	device.Describe(fmt.Sprintf("version = %q", versions[2]))
	addontest.WantError(t, device.TryApply(name), "skip a minor")
}

func TestTheImportProxyIsKeptAsConfigured(t *testing.T) {
	device := deployed(t, newest(t), "")
	const address = "http://proxy.example:3128"
	device.Facts.Contribute(sdk.Contribute(importProxy, map[string]string{"httpsProxy": address, "noProxy": ".svc"}))
	if status := device.Check(name); !status.Drifted {
		t.Errorf("a new proxy leaves the status at %+v", status)
	}
	device.Apply(name)
	addontest.WantWait(t, device.Check(name), "import proxy setting HTTPSProxy")
	addontest.Set(device, configRef(), sdk.Object{"HTTPProxy": "", "HTTPSProxy": address, "noProxy": ".svc"},
		"status", "importProxy")
	addontest.WantReady(t, device.Check(name), "")
}

func TestReplicasFollowTheNodesThatCarryWorkloads(t *testing.T) {
	device := addontest.Start(t, New(), "")
	members := []sdk.Member{{Name: "witness", Role: sdk.Witness}}
	for _, want := range []string{"1", "2", "2"} {
		members = append(members, sdk.Member{Name: fmt.Sprint("node-", len(members))})
		device.Facts.SetMembers(members...)
		infra := addon.Find(device.Render(name), "CDI", name).Object("spec", "infra")
		for _, key := range []string{"apiServerReplicas", "deploymentReplicas", "uploadProxyReplicas"} {
			if got := fmt.Sprint(infra.Int(key)); got != want {
				t.Errorf("%d members have %s = %s, want %s", len(members), key, got, want)
			}
		}
		got := fmt.Sprint(addon.Find(device.Render(name), "Deployment", "cdi-operator").Int("spec", "replicas"))
		if got != want {
			t.Errorf("%d members have %s operators, want %s", len(members), got, want)
		}
		if spread := infra.Get("affinity", "podAntiAffinity") != nil; spread != (want == "2") {
			t.Errorf("%d members have the affinity %v", len(members), infra["affinity"])
		}
	}
}

func TestNoProxyPasswordReachesTheCluster(t *testing.T) {
	for address, want := range map[string]string{
		"http://user:hunter2@proxy:3128": "http://proxy:3128", "user:hunter@2@proxy:3128": "proxy:3128",
		"http://proxy": "http://proxy",
	} {
		device := addontest.Start(t, New(), "")
		device.Facts.Contribute(sdk.Contribute(importProxy, proxy{HTTP: address, HTTPS: address}))
		got := addon.Find(device.Render(name), "CDI", name).Object("spec", "config", "importProxy")
		if got.String("HTTPProxy") != want || got.String("HTTPSProxy") != want {
			t.Errorf("%s is written %v", address, got)
		}
	}
}

func TestDegradedForANodeThatIsDownIsOnlyAWarning(t *testing.T) {
	device := deployed(t, newest(t), "")
	device.Facts.SetMembers(sdk.Member{Name: "node-1", Ready: true}, sdk.Member{Name: "node-2"})
	device.Apply(name)
	device.Kube.MarkReady()
	device.Kube.SetCondition(resourceRef(), "Degraded", "True")
	addontest.WantReady(t, device.Check(name), "node-2 is down")
	device.Kube.SetCondition(resourceRef(), "Progressing", "True")
	addontest.WantUnready(t, device.Check(name), "CDI cdi")
}

func TestTheDefinitionIsAsTheOperatorLeavesIt(t *testing.T) {
	addontest.EachVersion(t, name, func(t *testing.T, version addon.Version) {
		objects := addontest.Start(t, New(), fmt.Sprintf("version = %q", version)).Render(name)
		var names []string
		for _, served := range addon.Find(objects, "CustomResourceDefinition", "cdis."+group).Objects("spec", "versions") {
			names = append(names, served.String("name"))
		}
		if !slices.Equal(names, []string{"v1beta1"}) {
			t.Errorf("the definition has the versions %q", names)
		}
	})
}

func TestASingleNodeRunsCDIThroughItsTaintAndCordon(t *testing.T) {
	device := addontest.Start(t, New(), "")
	addontest.Put(device, `{apiVersion: v1, kind: Node, metadata: {name: node-1},
  spec: {taints: [{key: dedicated, effect: NoSchedule}]}}`)
	objects := device.Render(name)
	spec := addon.Find(objects, "CDI", name).Object("spec")
	operator := addon.Find(objects, "Deployment", "cdi-operator").Object("spec", "template", "spec")
	for _, placement := range []sdk.Object{operator, spec.Object("infra")} {
		addontest.WantText(t, fmt.Sprint(placement["tolerations"]), "dedicated", "node.kubernetes.io/unschedulable")
	}
	addontest.WantText(t, fmt.Sprint(spec.Get("workload", "tolerations")), "dedicated")
}

func TestRemoval(t *testing.T) {
	device := deployed(t, newest(t), "")
	addontest.Put(device, `{apiVersion: %s, kind: DataVolume, metadata: {namespace: vms, name: root}}`, apiVersion)
	addontest.Set(device, resourceRef(), []string{"operator.cdi.kubevirt.io"}, "metadata", "finalizers")
	for _, dryRun := range []bool{true, false} {
		_, err := device.TryRemove(name, sdk.Removal{DryRun: dryRun})
		addontest.WantError(t, err, "DataVolume vms/root")
	}
	device.Remove(name, sdk.Removal{DeleteData: true, DryRun: true})
	if writes := device.Writes(); len(writes) > 0 {
		t.Errorf("a refusal or a dry run wrote %q", writes)
	}

	addontest.WantWait(t, device.Remove(name, sdk.Removal{DeleteData: true}), "finalizers operator.cdi.kubevirt.io")
	writes, want := device.Writes(), []string{"delete DataVolume vms/root", "delete CDI cdi"}
	if !slices.Equal(writes, want) {
		t.Errorf("it wrote %q, want %q", writes, want)
	}
	device.Kube.Drop(resourceRef())
	addontest.WantReady(t, device.Remove(name, sdk.Removal{DeleteData: true}), "")
}

func TestTheTableIsCheckedWithoutTheManifests(t *testing.T) {
	device := plugintest.Start(t, New(), "")
	if invalid := device.Component(name).Invalid; !strings.Contains(invalid, "no manifests for cdi") {
		t.Errorf("it is invalid for %q", invalid)
	}
	_, err := device.TryDescribe(`insecure_registries = ["http://registry.example"]`)
	addontest.WantError(t, err, "insecure_registries.0")
}

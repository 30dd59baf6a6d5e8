package kubevirt

import (
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/plugintest"
)

const nodeYAML = `{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {kubevirt.io/schedulable: "true"}},
  status: {allocatable: {devices.kubevirt.io/kvm: 1k}, conditions: [{type: Ready, status: "True"}]}}`

func nodeRef(name string) sdk.Ref { return sdk.Ref{APIVersion: "v1", Kind: "Node", Name: name} }

func newest(t *testing.T) addon.Version {
	return slices.MaxFunc(addontest.Versions(t, name), addon.Version.Compare)
}

// deployed returns a device on which the operator has done its work.
func deployed(t *testing.T, version addon.Version, config string) *plugintest.Device {
	t.Helper()
	device := addontest.Start(t, New(), fmt.Sprintf("version = %q\n%s", version, config))
	device.Apply(name)
	for _, c := range device.Component(name).ReadyWhen {
		addontest.Put(device, `{apiVersion: %s, kind: %s, metadata: {namespace: %q, name: %s}}`,
			c.Object.APIVersion, c.Object.Kind, c.Object.Namespace, c.Object.Name)
	}
	addontest.Put(device, nodeYAML, "node-1")
	report(device, version)
	device.Converge(name)
	return device
}

func report(device *plugintest.Device, version addon.Version) {
	addontest.Set(device, resourceRef(), sdk.Object{
		"phase": "Deployed", "targetKubeVirtVersion": version.Tag(), "observedKubeVirtVersion": version.Tag(),
		"targetDeploymentID": "a", "observedDeploymentID": "a",
		"observedGeneration": device.Kube.Object(resourceRef()).Int("metadata", "generation"),
	}, "status")
	for condition, status := range map[string]string{"Available": "True", "Progressing": "False", "Degraded": "False"} {
		device.Kube.SetCondition(resourceRef(), condition, status)
	}
}

func spec(t *testing.T, device *plugintest.Device, path ...string) string {
	t.Helper()
	text, err := json.Marshal(addon.Find(device.Render(name), "KubeVirt", name).Object("spec").Get(path...))
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestEveryVersionConverges(t *testing.T) {
	addontest.EachVersion(t, name, func(t *testing.T, version addon.Version) {
		device := deployed(t, version, "")
		if got := spec(t, device, "configuration", "permittedHostDevices"); got != "{}" {
			t.Errorf("no host devices are written %s, want {}", got)
		}
	})
}

func TestImagesFollowTheFeatures(t *testing.T) {
	const core = "virt-api virt-controller virt-handler virt-launcher virt-operator"
	const exports = core + " virt-exportproxy virt-exportserver"
	const patch = "[[patches]]\nkind = 'KubeVirt'\nname = 'kubevirt'\nmerge.spec.configuration.developerConfiguration."
	for _, c := range []struct{ version, config, want string }{
		{"1.7.2", "", core},
		{"1.8.4", "", core},
		{"1.9.0", "", exports},
		{"1.7.2", "feature_gates = ['VMExport', 'Sidecar', 'PersistentReservation']", exports + " sidecar-shim pr-helper"},
		{
			"1.8.4", "feature_gates = ['Template']\nguestfs = true",
			core + " libguestfs-tools virt-template-apiserver:v0.1.8 virt-template-controller:v0.1.8",
		},
		{
			"1.9.0", "feature_gates = ['Template']",
			exports + " virt-template-apiserver:v0.2.2 virt-template-controller:v0.2.2",
		},
		{
			"1.7.2", "replace_images = {'quay.io/kubevirt/virt-launcher' = 'a.example/launcher:ours'}",
			strings.Replace(core, "virt-launcher", "launcher:ours", 1),
		},
		{"1.7.2", patch + "featureGates = ['DecentralizedLiveMigration']", core + " virt-synchronization-controller"},
	} {
		config := fmt.Sprintf("version = %q\n%s", c.version, c.config)
		var got []string
		for _, image := range addontest.Start(t, New(), config).Component(name).Images {
			got = append(got, strings.TrimSuffix(path.Base(image), ":v"+c.version))
		}
		if slices.Sort(got); !slices.Equal(got, slices.Sorted(strings.FieldsSeq(c.want))) {
			t.Errorf("with\n%s\nthe images are %q, want %s", config, got, c.want)
		}
	}
}

func TestWhatIsNotReady(t *testing.T) {
	status := func(value any, field string) func(*plugintest.Device) {
		return func(d *plugintest.Device) { addontest.Set(d, resourceRef(), value, "status", field) }
	}
	condition := func(name, value string) func(*plugintest.Device) {
		return func(d *plugintest.Device) { d.Kube.SetCondition(resourceRef(), name, value) }
	}
	for want, spoil := range map[string]func(*plugintest.Device){
		"Degraded=False":          condition("Degraded", "True"),
		"Available=True":          condition("Available", "False"),
		"Progressing=False":       condition("Progressing", "True"),
		`phase is "Deploying"`:    status("Deploying", "phase"),
		"observedKubeVirtVersion": status("", "observedKubeVirtVersion"),
		"the latest change":       status("b", "targetDeploymentID"),
		"virt-handler": func(d *plugintest.Device) {
			d.Kube.Drop(sdk.DaemonSetReady(namespace, "virt-handler").Object)
		},
		"APIService": func(d *plugintest.Device) { d.Kube.Drop(apiServiceRef("v1")) },
		schedulableLabel: func(d *plugintest.Device) {
			addontest.Set(d, nodeRef("node-1"), "false", "metadata", "labels", schedulableLabel)
		},
		vhostResource: func(d *plugintest.Device) {
			addontest.Set(d, nodeRef("node-1"), "0", "status", "allocatable", vhostResource)
		},
		kvmResource: func(d *plugintest.Device) {
			addontest.Set(d, nodeRef("node-1"), "0", "status", "allocatable", kvmResource)
		},
	} {
		device := deployed(t, newest(t), "")
		spoil(device)
		addontest.WantWait(t, device.Check(name), want)
	}
}

func TestANodeThatIsDownIsOnlyAWarning(t *testing.T) {
	device := deployed(t, newest(t), "replicas = 1")
	self := sdk.Member{Name: "node-1", Ready: true}
	device.Facts.SetMembers(self, sdk.Member{Name: "node-2"})
	device.Apply(name)
	device.Kube.MarkReady()
	report(device, newest(t))
	device.Kube.SetCondition(resourceRef(), "Available", "False")
	device.Kube.SetCondition(resourceRef(), "Progressing", "True")
	addontest.Set(device, resourceRef(), 0, "status", "observedGeneration")
	addontest.WantReady(t, device.Check(name), "node-2 is down")

	device.Facts.SetMembers(self, sdk.Member{Name: "node-2", Ready: true}, sdk.Member{Name: "witness", Role: sdk.Witness})
	addontest.WantWait(t, device.Check(name), "the latest change")
	report(device, newest(t))
	device.Kube.SetCondition(resourceRef(), "Available", "False")
	addontest.WantWait(t, device.Check(name), "Available=True")
}

func TestReplicasFollowTheNodesThatCarryWorkloads(t *testing.T) {
	device := addontest.Start(t, New(), "")
	members := []sdk.Member{{Name: "witness", Role: sdk.Witness}}
	for _, want := range []string{"1", "2", "2"} {
		members = append(members, sdk.Member{Name: fmt.Sprint("node-", len(members))})
		device.Facts.SetMembers(members...)
		operator := addon.Find(device.Render(name), "Deployment", "virt-operator")
		if got := spec(t, device, "infra", "replicas"); got != want || fmt.Sprint(operator.Int("spec", "replicas")) != want {
			t.Errorf("%d members have %s replicas and %d operators, want %s",
				len(members), got, operator.Int("spec", "replicas"), want)
		}
	}
	for _, part := range []string{"infra", "workloads"} {
		placement := spec(t, device, part, "nodePlacement")
		if !strings.Contains(placement, `"operator":"NotIn","values":["witness"]`) {
			t.Errorf("%s is placed by %s", part, placement)
		}
	}
}

func TestGatesMigrateOnceTheUpgradeHasEnded(t *testing.T) {
	const config = `feature_gates = ["VMExport", "LiveMigration", "Macvtap", "ExperimentalVirtiofsSupport"]
host_devices.pci = [{id = "8086:15b8", resource = "example.com/nic"}]`
	device := deployed(t, addon.Version{Major: 1, Minor: 8, Patch: 4}, config)
	addontest.WantReady(t, device.Check(name), "no longer has the feature Macvtap")
	device.Describe("version = '1.9.0'\n" + config)
	for _, want := range []string{
		`["EnableVirtioFsStorageVolumes","HostDevices","VMExport"]`, `["EnableVirtioFsStorageVolumes","HostDevices"]`,
	} {
		if got := spec(t, device, "configuration", "developerConfiguration", "featureGates"); got != want {
			t.Errorf("the gates are %s, want %s", got, want)
		}
		report(device, addon.Version{Major: 1, Minor: 9})
	}
}

func TestGatesThatStopMachinesAreOffUnlessAskedFor(t *testing.T) {
	const patch = "[[patches]]\nkind = 'KubeVirt'\nname = 'kubevirt'\nmerge.spec.configuration.developerConfiguration."
	for config, want := range map[string]string{
		"version = '1.7.2'":               `null`,
		"version = '1.8.4'":               `["ExternalNetResourceInjection","ImageVolume"]`,
		"":                                `["ExternalNetResourceInjection","ImageVolume"]`,
		"feature_gates = ['ImageVolume']": `["ExternalNetResourceInjection"]`,
		"disabled_feature_gates = ['ImageVolume']":                `["ImageVolume","ExternalNetResourceInjection"]`,
		patch + "featureGates = ['ExternalNetResourceInjection']": `["ImageVolume"]`,

		patch + "disabledFeatureGates = ['Snapshot']": `["Snapshot","ExternalNetResourceInjection","ImageVolume"]`,
	} {
		device := addontest.Start(t, New(), config)
		if got := spec(t, device, "configuration", "developerConfiguration", "disabledFeatureGates"); got != want {
			t.Errorf("with %q the disabled gates are %s, want %s", config, got, want)
		}
	}
}

func TestAnUpgradeWritesNoFieldThatTheRunningReleaseRefuses(t *testing.T) {
	device := deployed(t, addon.Version{Major: 1, Minor: 7, Patch: 2}, "")
	device.Describe("version = '1.8.4'")
	for _, want := range []bool{false, true} {
		for _, field := range []string{"disabledFeatureGates", "virtTemplateDeployment"} {
			if got := spec(t, device, "configuration"); strings.Contains(got, field) != want {
				t.Errorf("the configuration is %s; want %s in it: %t", got, field, want)
			}
		}
		report(device, addon.Version{Major: 1, Minor: 8, Patch: 4})
	}
}

func TestNothingIsWrittenThatTheOperatorDrops(t *testing.T) {
	for _, config := range []string{"", `host_devices.usb = [{id = "046d:c52b", resource = "a.b/c"}]`} {
		got := spec(t, addontest.Start(t, New(), config))
		for _, zero := range []string{"[]", "useEmulation", "externalResourceProvider"} {
			if strings.Contains(got, zero) {
				t.Errorf("there is %s in %s", zero, got)
			}
		}
	}
}

func TestImageVolumesOnAnOldNodeAreWarnedOf(t *testing.T) {
	device := deployed(t, newest(t), "feature_gates = ['ImageVolume']")
	for versions, warnings := range map[[2]string]int{
		{"v1.34.3", "2.2.0"}: 1, {"v1.35.0", "2.1.4"}: 1, {"v1.35.0+k3s1", "2.2.1-k3s1"}: 0,
	} {
		info := sdk.Object{"kubeletVersion": versions[0], "containerRuntimeVersion": "containerd://" + versions[1]}
		addontest.Set(device, nodeRef("node-1"), info, "status", "nodeInfo")
		if status := device.Check(name); len(status.Warnings) != warnings {
			t.Errorf("on %s the status is %+v", versions, status)
		}
	}
}

func TestAnEmulatedMachineStillNeedsTun(t *testing.T) {
	device := deployed(t, newest(t), "emulation = true")
	addontest.Set(device, nodeRef("node-1"), sdk.Object{kvmResource: "0", vhostResource: "0", tunResource: "0"},
		"status", "allocatable")
	addontest.WantWait(t, device.Check(name), tunResource)
	addontest.Set(device, nodeRef("node-1"), "1k", "status", "allocatable", tunResource)
	addontest.WantReady(t, device.Check(name), "")
}

func TestASingleNodeRunsKubeVirtThroughItsTaintAndCordon(t *testing.T) {
	device := deployed(t, newest(t), "")
	addontest.Set(device, nodeRef("node-1"), []any{sdk.Object{"key": "dedicated", "effect": "NoSchedule"}},
		"spec", "taints")
	operator := addon.Find(device.Render(name), "Deployment", "virt-operator").
		Get("spec", "template", "spec", "tolerations")
	for _, tolerations := range []string{fmt.Sprint(operator), spec(t, device, "infra", "nodePlacement", "tolerations")} {
		addontest.WantText(t, tolerations, "dedicated", "node.kubernetes.io/unschedulable")
	}
	addontest.WantText(t, spec(t, device, "workloads", "nodePlacement", "tolerations"), `[{"operator":"Exists"}]`)
}

func TestAControlPlaneWithNoWorkloadsNeedsNoKVM(t *testing.T) {
	device := deployed(t, newest(t), "")
	addontest.Set(device, nodeRef("node-1"), "0", "status", "allocatable", kvmResource)
	device.Facts.Contribute(sdk.Contribute(sdk.NodeMetadata, sdk.Object{
		"taints": engine.RoleTaints(sdk.ControlPlane, false),
	}))
	addontest.WantReady(t, device.Check("kubevirt-node"), "")
	addontest.WantReady(t, device.Check(name), "")
}

func TestWithoutKVM(t *testing.T) {
	device := plugintest.Start(t, New(), "")
	addontest.WantWait(t, device.Check("kubevirt-node"), "set emulation = true")
	device.Describe("emulation = true")
	addontest.WantReady(t, device.Check("kubevirt-node"), "emulated")
	device.Describe("")
	device.WriteFile(kvmDevice, "")
	addontest.WantReady(t, device.Check("kubevirt-node"), "")
}

func TestMistakesInTheTable(t *testing.T) {
	for config, want := range map[string]string{
		`replicas = -1`:            "replicas",
		`feature_gates = ["A, B"]`: "feature_gates.0",
		"feature_gates = ['Snapshot']\ndisabled_feature_gates = ['Snapshot']": "also enabled",
		`host_devices.pci = [{id = "8086", resource = "a.b/c"}]`:              "host_devices.pci.0.id",
		`host_devices.usb = [{id = "046d:c52b", resource = "mouse"}]`:         "host_devices.usb.0.resource",
		`host_devices.mediated = [{resource = "a.b/c"}]`:                      "host_devices.mediated.0.type",
	} {
		_, err := plugintest.New(t, New()).TryDescribe(config)
		addontest.WantError(t, err, want)
	}
}

func TestRemoval(t *testing.T) {
	device := deployed(t, newest(t), "")
	machine := sdk.Ref{APIVersion: apiVersion, Kind: "VirtualMachine", Namespace: "vms", Name: "a"}
	addontest.Put(device, `{apiVersion: %s, kind: VirtualMachine, metadata: {namespace: vms, name: a, finalizers: [x/y]}}`,
		apiVersion)
	_, err := device.TryRemove(name, sdk.Removal{})
	addontest.WantError(t, err, "VirtualMachine vms/a")
	addontest.WantWait(t, device.Remove(name, sdk.Removal{DeleteData: true}), "VirtualMachine vms/a")
	if writes := device.Writes(); !slices.Equal(writes, []string{"delete " + machine.String()}) {
		t.Errorf("while a machine is there it wrote %q", writes)
	}
	device.Kube.Drop(machine)
	addontest.WantReady(t, device.Remove(name, sdk.Removal{DeleteData: true}), "")
	writes := device.Writes()
	if !slices.Equal(writes[:2], []string{"delete " + resourceRef().String(), "delete " + apiServiceRef("v1").String()}) {
		t.Errorf("it wrote %q, want the resource and its leftovers to go first", writes)
	}
}

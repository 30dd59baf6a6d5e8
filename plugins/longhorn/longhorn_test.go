package longhorn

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

// put stores one of Longhorn's resources.
func put(device *plugintest.Device, kind, name, fields string) {
	addontest.Put(device, `{apiVersion: %s, kind: %s, metadata: {namespace: %s, name: %s}, %s}`,
		apiVersion, kind, namespace, name, fields)
}

func newest(t *testing.T) addon.Version {
	return slices.MaxFunc(addontest.Versions(t, name), addon.Version.Compare)
}

const healthyNode = `spec: {disks: {d: {path: /var/lib/longhorn/}}}, status: {
  conditions: [{type: Ready, status: "True"}, {type: MountPropagation, status: "True"}],
  diskStatus: {d: {conditions: [{type: Ready, status: "True"}, {type: Schedulable, status: "True"}]}}}`

// deployed returns a device on which Longhorn's manager has done its work.
func deployed(t *testing.T, version addon.Version, config string) *plugintest.Device {
	t.Helper()
	device := addontest.Start(t, New(), fmt.Sprintf("version = %q\n%s", version, config))
	device.Apply(name)
	made := append(deployedRefs(), sdk.DaemonSetReady(namespace, "engine-image-ei").Object, podRef(namespace, "im"),
		sdk.NodeRef("node-1"))
	for _, ref := range made {
		addontest.Put(device, `{apiVersion: %s, kind: %s, metadata: {namespace: %q, name: %s}}`,
			ref.APIVersion, ref.Kind, ref.Namespace, ref.Name)
	}
	addontest.Put(device, `{apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {name: node-1},
  spec: {drivers: [{name: %s}]}}`, driver)
	put(device, "Setting", versionSetting, "value: "+version.Tag())
	put(device, "Setting", "default-engine-image", "value: engine")
	put(device, "Setting", "default-instance-manager-image", "value: manager")
	put(device, "Node", "node-1", healthyNode)
	put(device, "EngineImage", "ei", `spec: {image: engine}, status: {ownerID: node-1, nodeDeploymentMap: {node-1: true}}`)
	put(device, "InstanceManager", "im",
		`spec: {nodeID: node-1, type: aio, dataEngine: v1, image: manager}, status: {currentState: running}`)
	device.Converge(name)
	return device
}

func wantWrites(t *testing.T, device *plugintest.Device, want ...string) {
	t.Helper()
	if writes := device.Writes(); !slices.Equal(writes, want) {
		t.Errorf("it wrote %q, want %q", writes, want)
	}
}

func wantDrift(t *testing.T, status sdk.Status, words string) {
	t.Helper()
	if !status.Drifted || !strings.Contains(status.Message, words) {
		t.Errorf("the status is %+v, want the drift %q", status, words)
	}
}

func TestEveryVersionConvergesWithUpstreamsListOfImages(t *testing.T) {
	addontest.EachVersion(t, name, func(t *testing.T, version addon.Version) {
		device := deployed(t, version, "")
		var want []string
		list := device.ReadFile(sdk.ManifestsDir + "/longhorn/" + version.String() + "/longhorn-images.txt")
		for image := range strings.FieldsSeq(list) {
			want = append(want, "docker.io/"+image)
		}
		if images := device.Component(name).Images; !slices.Equal(images, slices.Sorted(slices.Values(want))) {
			t.Errorf("the images are %q, want %q", images, want)
		}
		if device.Kube.Object(uninstallJobRef()) != nil || device.Kube.Object(podRef(namespace, cliName)) != nil {
			t.Error("it applied what is only for a removal, or for nothing")
		}
	})
}

func TestWhatIsNotReadyShowsInMessageAndToken(t *testing.T) {
	set := func(ref sdk.Ref, value any, path ...string) func(*plugintest.Device) {
		return func(d *plugintest.Device) { addontest.Set(d, ref, value, path...) }
	}
	drop := func(ref sdk.Ref) func(*plugintest.Device) { return func(d *plugintest.Device) { d.Kube.Drop(ref) } }
	node, manager := own("Node", "node-1"), own("InstanceManager", "im")
	unschedulable := []any{
		sdk.Object{"type": "Ready", "status": "True"},
		sdk.Object{"type": "Schedulable", "status": "False", "message": "full"},
	}
	tokens := map[string]string{}
	for want, spoil := range map[string]func(*plugintest.Device){
		"longhorn-csi-plugin":     drop(csiPluginRef()),
		"Longhorn to reach":       drop(own("Setting", versionSetting)),
		"to register node node-1": drop(node),
		"MountPropagation=True":   func(d *plugintest.Device) { d.Kube.SetCondition(node, "MountPropagation", "False") },
		"disk /var/lib/longhorn":  set(node, sdk.Object{}, "status", "diskStatus"),
		"accept replicas (full)":  set(node, unschedulable, "status", "diskStatus", "d", "conditions"),
		"engine image to be deployed": set(own("EngineImage", "ei"), sdk.Object{"node-2": true},
			"status", "nodeDeploymentMap"),
		"driver driver.longhorn.io":    drop(sdk.Ref{APIVersion: "storage.k8s.io/v1", Kind: "CSINode", Name: "node-1"}),
		"create an InstanceManager":    set(manager, "the last release's", "spec", "image"),
		`im to run (it is "starting")`: set(manager, "starting", "status", "currentState"),
		"Pod longhorn-system/im":       drop(podRef(namespace, "im")),
	} {
		device := deployed(t, newest(t), "")
		spoil(device)
		status := device.Check(name)
		addontest.WantWait(t, status, want)
		if other, taken := tokens[status.Token()]; taken || device.Check(name).Token() != status.Token() {
			t.Errorf("the token for %q flaps, or is also that for %q", want, other)
		}
		tokens[status.Token()] = want
	}
}

func TestANodeThatDiffersAcceptsAnotherVersionOnlyIfItWorks(t *testing.T) {
	device := deployed(t, newest(t), "")
	put(device, "Setting", versionSetting, "value: "+addon.Version{Major: 1, Minor: newest(t).Minor - 1}.Tag())
	device.Facts.SetDiffers(true)
	addontest.WantReady(t, device.Check(name), "")
	device.Kube.Drop(own("InstanceManager", "im"))
	addontest.WantWait(t, device.Check(name), "create an InstanceManager")
}

func TestWhatIsOnlyAWarning(t *testing.T) {
	device := deployed(t, newest(t), `settings = {taken = 2, refused = true, misspelt = "x"}`)
	put(device, "Setting", "taken", `value: '{"v1":"2","v2":"2"}'`)
	put(device, "Setting", "refused", `value: "false"`)
	device.Kube.SetCondition(own("Node", "node-1"), "Schedulable", "False")
	addontest.Set(device, own("Node", "node-1"), sdk.Object{
		"scheduledReplica": sdk.Object{"r": 1}, "conditions": []any{sdk.Object{"type": "Ready", "status": "True"}},
	}, "status", "diskStatus", "d")
	status := device.Check(name)
	for _, want := range []string{
		"setting refused", "no setting misspelt", "Schedulable=False", "accepts no new replicas",
	} {
		addontest.WantReady(t, status, want)
	}
	if len(status.Warnings) != 4 {
		t.Errorf("the warnings are %q", status.Warnings)
	}
}

func TestReplicasFollowTheNodesThatCarryWorkloads(t *testing.T) {
	device := addontest.Start(t, New(),
		`storage_classes.vm = {default = true, migratable = true, retain = true, replicas = 7}`)
	members := []sdk.Member{{Name: "witness", Role: sdk.Witness}}
	for _, want := range []string{"1", "2", "3", "3"} {
		members = append(members, sdk.Member{Name: fmt.Sprint("node-", len(members))})
		device.Facts.SetMembers(members...)
		objects := device.Render(name)
		class := addon.Find(objects, "ConfigMap", classMap).String("data", "storageclass.yaml")
		values := addon.Find(objects, "ConfigMap", settingsMap).String("data", "default-setting.yaml")
		if !strings.Contains(class, `numberOfReplicas: "`+want) || !strings.Contains(class, `is-default-class: "false"`) ||
			!strings.Contains(strings.ReplaceAll(values, `\`, ""), `{"v1":"`+want) ||
			!strings.Contains(values, "priority-class") ||
			strings.Contains(values, "allow-if-replica-is-stopped") != (want == "1") ||
			addon.Env(addon.Find(objects, "Deployment", deployerName), "CSI_ATTACHER_REPLICA_COUNT") != want {
			t.Errorf("%d members should have %s replicas:\n%s\n%s", len(members), want, class, values)
		}
		vm := addon.Find(objects, "StorageClass", "vm")
		if vm.String("parameters", "numberOfReplicas") != "7" || vm.String("parameters", "migratable") != "true" ||
			vm.String("reclaimPolicy") != "Retain" {
			t.Errorf("the board's class is %v", vm)
		}
	}
}

func TestUpgradeRules(t *testing.T) {
	versions := addontest.Versions(t, name)
	device := deployed(t, versions[0], "")
	apply := func(version addon.Version) error {
		device.Describe(fmt.Sprintf("version = %q", version))
		return device.TryApply(name)
	}
	addontest.WantError(t, apply(versions[2]), "skip a minor")
	put(device, "Volume", "v", "status: {robustness: faulted}")
	addontest.WantError(t, apply(versions[1]), "volume v is faulted")
	wantWrites(t, device)

	device.Kube.Drop(own("Volume", "v"))
	put(device, "BackingImage", "b", "status: {diskFileStatusMap: {d: {state: failed}}}")
	addontest.WantError(t, apply(versions[1]), "backing image b has failed")

	device.Kube.Drop(own("BackingImage", "b"))
	addontest.WantError(t, apply(versions[1]), "")
	device.Kube.MarkReady()
	addontest.WantWait(t, device.Check(name), "to reach "+versions[1].Tag())
	addontest.WantError(t, apply(versions[0]), "cannot be downgraded")
	addontest.WantError(t, apply(versions[2]), "skip a minor") // since the last upgrade has not ended
}

func TestTheReleaseThatDeadlocksIsRefused(t *testing.T) {
	device := plugintest.New(t, New())
	device.WriteFile(sdk.ManifestsDir+"/longhorn/1.11.0/longhorn.yaml", "")
	device.Describe("")
	if invalid := device.Component(name).Invalid; !strings.Contains(invalid, "use a later 1.11") {
		t.Errorf("it is invalid for %q", invalid)
	}
}

func TestMistakesInTheTable(t *testing.T) {
	for config, want := range map[string]string{
		`replicas = 21`:                                                  "replicas: ",
		`data_path = "data"`:                                             "data_path: ",
		`disks = [{path = "/a"}, {path = "/a"}]`:                         "disks.1.path: is given twice",
		"data_path = '/a'\ndisks = [{path = '/b'}]":                      "no effect when disks is set",
		`storage_classes = {a = {default = true}, b = {default = true}}`: "storage_classes.b.default",
		`settings.deleting-confirmation-flag = true`:                     "guards every volume",
		`settings.a = [1]`:                                               "settings.a: must be text",
		`csi_files.nsmounter = "/a"`:                                     "csi_files.nsmounter",
	} {
		_, err := plugintest.New(t, New()).TryDescribe(config)
		addontest.WantError(t, err, want)
	}
}

// A busy manager that misses a probe has Longhorn take its node for down.
func TestTheManagersProbeOutlastsABusyMoment(t *testing.T) {
	device := deployed(t, newest(t), "")
	manager, err := device.Kube.Get(t.Context(), managerRef())
	if err != nil {
		t.Fatal(err)
	}
	container := manager.Objects("spec", "template", "spec", "containers")[0]
	if seconds := container.Int("readinessProbe", "timeoutSeconds"); seconds < 10 {
		t.Errorf("the probe times out after %d s", seconds)
	}
}

package longhorn

import (
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/private/wellknown/nodetaint"
)

func taint(device *plugintest.Device, node, key string) sdk.Object {
	taint := sdk.Object{"key": key, "value": "x", "effect": "NoSchedule"}
	addontest.Set(device, sdk.NodeRef(node), []any{taint}, "spec", "taints")
	return taint
}

func renderedSettings(device *plugintest.Device) string {
	return addon.Find(device.Render(name), "ConfigMap", settingsMap).String("data", "default-setting.yaml")
}

func TestACordonedNodeIsReadyWithoutItsInstanceManager(t *testing.T) {
	device := deployed(t, newest(t), "")
	device.Kube.Drop(podRef(namespace, "im"))
	addontest.Set(device, own("InstanceManager", "im"), "error", "status", "currentState")
	addontest.Set(device, sdk.NodeRef("node-1"), true, "spec", "unschedulable")
	taint(device, "node-1", "node.kubernetes.io/unschedulable")
	addontest.WantReady(t, device.Check(name), "until it is uncordoned")
	addontest.Set(device, sdk.NodeRef("node-1"), false, "spec", "unschedulable")
	addontest.WantWait(t, device.Check(name), "im to run")
}

func TestASingleNodeIsReadyWhileItIsDrained(t *testing.T) {
	device := deployed(t, newest(t), "")
	device.Kube.Drop(sidecarRef("attacher"))
	addontest.Set(device, sdk.NodeRef("node-1"), true, "spec", "unschedulable")
	addontest.WantReady(t, device.Check(name), "")
	for nodes, want := range map[int]bool{1: true, 2: false} {
		grow(device, nodes)
		deployer := manifest.PodSpec(addon.Find(device.Render(name), "Deployment", deployerName))
		if got := tolerated(deployer.Objects("tolerations"), tolerations{cordonTaint}.objects()[0]); got != want {
			t.Errorf("with %d nodes, the deployer tolerates a cordon: %t", nodes, got)
		}
	}
}

func TestLonghornFollowsPodsOntoANodeWithItsOwnTaint(t *testing.T) {
	device := deployed(t, newest(t), "")
	device.Board.Node.Taints = []sdk.Taint{
		{Key: "dedicated", Value: "x", Effect: "NoSchedule"}, {Key: "node.kubernetes.io/unschedulable", Effect: "NoSchedule"},
	}
	device.Describe("services = []\nsettings.taint-toleration = 'gpu=big:NoExecute'")
	device.WriteFile(mountsFile, baseMounts)
	addHostFolders(device)
	device.Converge(nodePart)
	dedicated := taint(device, "node-1", "dedicated")
	values := renderedSettings(device)
	if !strings.Contains(values, "dedicated:NoSchedule;gpu=big:NoExecute") || strings.Contains(values, "unschedulable") {
		t.Errorf("the settings are:\n%s", values)
	}
	sets := []sdk.Ref{csiPluginRef(), sdk.DaemonSetReady(namespace, "engine-image-ei").Object}
	for _, set := range sets {
		addontest.Set(device, set, []any{sdk.Object{"name": "c"}}, "spec", "template", "spec", "containers")
	}
	device.Converge(name)
	device.Converge(snapshotPart)
	for _, object := range device.Kube.Objects() {
		if pod := manifest.PodSpec(object); pod != nil && !tolerated(pod.Objects("tolerations"), dedicated) {
			t.Errorf("%s does not tolerate the taint", object.Ref())
		}
	}
	device.Remove(name, sdk.Removal{})
	if !tolerated(manifest.PodSpec(device.Kube.Object(uninstallJobRef())).Objects("tolerations"), dedicated) {
		t.Error("the uninstaller has no node to run on")
	}
}

func TestANodeWithoutWorkloadsIsReadyAndStoresNoReplicas(t *testing.T) {
	device := deployed(t, newest(t), "")
	taint(device, "node-1", "node-role.kubernetes.io/control-plane")
	device.Kube.Drop(own("Node", "node-1"), own("InstanceManager", "im"), sidecarRef("attacher"))
	device.Converge(name)
	addontest.WantReady(t, device.Check(name),
		"does not tolerate its taint node-role.kubernetes.io/control-plane:NoSchedule")
	if deployer := addon.Find(device.Render(name), "Deployment", deployerName); deployer.Int("spec", "replicas") != 0 {
		t.Error("a pod is left pending")
	}

	device.Facts.SetMembers(sdk.Member{Name: "node-1"}, sdk.Member{Name: "node-2", Role: sdk.Worker})
	addontest.WantText(t, renderedSettings(device), "allow-if-replica-is-stopped")
	device.Apply(name)
	device.Kube.MarkReady()
	addontest.WantWait(t, device.Check(name), "csi-attacher")
	addontest.Put(device, `{apiVersion: apps/v1, kind: Deployment, metadata: {namespace: %s, name: csi-attacher}}`,
		namespace)
	device.Converge(name)
}

func TestTheOnlyNodeWithStorageMayGoDown(t *testing.T) {
	device := withMirroredVolume(t)
	device.Facts.SetMembers(sdk.Member{Name: "node-1"}, sdk.Member{Name: "node-2"})
	device.Kube.Drop(own("Node", "node-2"), own("Replica", "node-2"))
	addontest.WantError(t, device.Guard(name, sdk.Disruption{ClusterSize: 2}), "last healthy replica")
	taint(device, "node-2", nodetaint.Fenced) // it will store replicas again
	addontest.WantError(t, device.Guard(name, sdk.Disruption{ClusterSize: 2}), "last healthy replica")
	taint(device, "node-2", "node-role.kubernetes.io/control-plane")
	addontest.WantError(t, device.Guard(name, sdk.Disruption{ClusterSize: 2}), "")
}

func TestPodsLeaveADeadNodeAndDetachedVolumesAreRebuilt(t *testing.T) {
	addontest.WantText(t, strings.ReplaceAll(renderedSettings(addontest.Start(t, New(), "")), `"`, ""),
		"node-down-pod-deletion-policy: delete-both-statefulset-and-deployment-pod", "offline-replica-rebuilding: true")
}

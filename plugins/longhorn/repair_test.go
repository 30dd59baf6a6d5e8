package longhorn

import (
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/plugintest"
)

func withUndeployedEngine(t *testing.T, timeout, podStatus string) *plugintest.Device {
	t.Helper()
	device := deployed(t, newest(t), fmt.Sprintf("recycle_after = %q", timeout))
	const pod = `{apiVersion: v1, kind: Pod, metadata: {namespace: %s, name: %s, labels: {%s}},
  spec: {nodeName: node-1}, status: {%s}}`
	addontest.Put(device, pod, namespace, "engine", "longhorn.io/engine-image: ei", podStatus)
	addontest.Put(device, pod, namespace, "manager", "app: longhorn-manager", "")
	addontest.Set(device, own("EngineImage", "ei"), false, "status", "nodeDeploymentMap", "node-1")
	addontest.WantWait(t, device.Check(name), "engine image")
	return device
}

const (
	runningPod        = `phase: Running, containerStatuses: [{state: {running: {}}}]`
	podAfterAPowerCut = `phase: Running, containerStatuses: [{state: {terminated: {reason: Unknown}}}]`
)

func TestAStuckEngineImageIsRecycled(t *testing.T) {
	const engine, manager = "delete Pod longhorn-system/engine", "delete Pod longhorn-system/manager"
	for podStatus, want := range map[string][]string{
		runningPod: {engine},
		runningPod + `, conditions: [{type: Ready, status: "True"}]`: {engine, manager},
	} {
		device := withUndeployedEngine(t, "1ns", podStatus)
		wantDrift(t, device.Check(name), "stuck on node node-1")
		wantWrites(t, device)
		device.Apply(name)
		wantWrites(t, device, want...)
	}
}

func TestAnEngineImageThatOnlyNeedsTimeIsLeft(t *testing.T) {
	for timeout, podStatus := range map[string]string{
		"1ns": "phase: Pending", "2ns": podAfterAPowerCut, "1h": runningPod,
	} {
		device := withUndeployedEngine(t, timeout, podStatus)
		status := device.Check(name)
		addontest.WantWait(t, status, "engine image")
		if (status.RecheckIn > 0) != (timeout == "1h") {
			t.Errorf("with %s it asks to be checked again in %s", podStatus, status.RecheckIn)
		}
		device.Apply(name)
		wantWrites(t, device)
	}
}

func TestADiskThatIsOfferedLaterIsAdded(t *testing.T) {
	device := deployed(t, newest(t), "")
	device.Kube.Edit(sdk.NodeRef("node-1"), func(o sdk.Object) {
		o.Merge(node{config: config{Disks: []disk{{Path: homeDir}, {Path: "/mnt/fast", Tags: []string{"ssd"}}}}}.offer(nil))
	})
	wantDrift(t, device.Check(name), "has not been added")
	device.Apply(name)
	disks := device.Kube.Object(own("Node", "node-1")).Object("spec", "disks")
	added := disks.Object(diskName("/mnt/fast"))
	if len(disks) != 2 || added.String("path") != "/mnt/fast" || !added.Bool("allowScheduling") {
		t.Errorf("the disks are %v", disks)
	}
	addontest.WantReady(t, device.Check(name), "")
}

func TestCSIFilesComeChangeAndGo(t *testing.T) {
	device := deployed(t, newest(t), "")
	const config = `csi_files."/usr/local/sbin/nsmounter" = "/usr/bin/nsmounter"`
	if device.Describe(config); !strings.Contains(device.Component(name).Invalid, "/usr/bin/nsmounter") {
		t.Errorf("without the file it is invalid for %q", device.Component(name).Invalid)
	}
	for content, encoded := range map[string]string{"one": "b25l", "two": "dHdv"} {
		device.WriteFile("/usr/bin/nsmounter", content)
		device.Describe(config)
		device.Converge(name)
		pod := manifest.PodSpec(device.Kube.Object(csiPluginRef()))
		mount := pod.Objects("containers")[0].Objects("volumeMounts")[0]
		files := addon.Find(device.Kube.Objects(), "ConfigMap", pod.Objects("volumes")[0].String("configMap", "name"))
		if mount.String("mountPath") != "/usr/local/sbin/nsmounter" ||
			files.String("binaryData", mount.String("subPath")) != encoded {
			t.Errorf("the pod is %v and the files are %v", pod, files)
		}
	}
	device.Describe("")
	device.Converge(name)
	if pod := manifest.PodSpec(device.Kube.Object(csiPluginRef())); pod != nil {
		t.Errorf("the pod still has %v", pod)
	}
}

package longhorn

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/plugintest"
	"keelson.dev/keelson/sdk/plugintest/memhost"
)

func withMirroredVolume(t *testing.T) *plugintest.Device {
	t.Helper()
	device := addontest.Start(t, New(), "")
	mirror(device)
	return device
}

// mirror gives volume v a replica on each of two nodes, whose disks' IDs are their names.
func mirror(device *plugintest.Device) {
	put(device, "Volume", "v", `status: {kubernetesStatus: {namespace: app, pvcName: data}}`)
	put(device, "Engine", "e",
		`spec: {volumeName: v}, status: {currentState: running, replicaModeMap: {node-1: RW, node-2: RW}}`)
	for _, node := range []string{"node-1", "node-2"} {
		addontest.Put(device, `{apiVersion: v1, kind: Node, metadata: {name: %s},
  status: {conditions: [{type: Ready, status: "True"}]}}`, node)
		put(device, "Replica", node,
			`spec: {volumeName: v, active: true, healthyAt: then, diskID: `+node+`, nodeID: `+node+`}`)
		put(device, "Node", node,
			`status: {diskStatus: {d: {diskUUID: `+node+`, conditions: [{type: Ready, status: "True"}]}}}`)
		put(device, "InstanceManager", node, `status: {currentState: running}, spec: {nodeID: `+node+`}`)
	}
}

func TestGuard(t *testing.T) {
	const last, rebuilt = "last healthy replica of volume v (claim app/data)", "being rebuilt"
	for title, c := range map[string]struct {
		ref   sdk.Ref
		value any
		path  []string
		want  string
	}{
		"our own copy failed":    {own("Replica", "node-1"), "now", []string{"spec", "failedAt"}, ""},
		"the other copy failed":  {own("Replica", "node-2"), "now", []string{"spec", "failedAt"}, last},
		"it was never healthy":   {own("Replica", "node-2"), "", []string{"spec", "healthyAt"}, last},
		"it is inactive":         {own("Replica", "node-2"), false, []string{"spec", "active"}, last},
		"it is another volume's": {own("Replica", "node-2"), "w", []string{"spec", "volumeName"}, last},
		"it is on this node too": {own("Replica", "node-2"), "node-1", []string{"spec", "nodeID"}, last},
		"its node is cordoned":   {sdk.NodeRef("node-2"), true, []string{"spec", "unschedulable"}, last},
		"its node is a witness": {
			sdk.NodeRef("node-2"), "witness", []string{"metadata", "labels", "keelson.dev/role"}, last,
		},
		"its node is off":         {sdk.NodeRef("node-2"), []any{}, []string{"status", "conditions"}, last},
		"its disk is gone":        {own("Replica", "node-2"), "old", []string{"spec", "diskID"}, last},
		"its manager is down":     {own("InstanceManager", "node-2"), "error", []string{"status", "currentState"}, last},
		"a replica is write-only": {own("Engine", "e"), "WO", []string{"status", "replicaModeMap", "node-2"}, rebuilt},
		"the engine is rebuilding": {
			own("Engine", "e"), true, []string{"status", "rebuildStatus", "r", "isRebuilding"}, rebuilt,
		},
	} {
		t.Run(title, func(t *testing.T) {
			device := withMirroredVolume(t)
			addontest.WantError(t, device.Guard(name, sdk.Disruption{ClusterSize: 2}), "")
			addontest.Set(device, c.ref, c.value, c.path...)
			addontest.WantError(t, device.Guard(name, sdk.Disruption{ClusterSize: 2, AllowStop: true}), c.want)
			addontest.WantError(t, device.Guard(name, sdk.Disruption{ClusterSize: 1}), "")
		})
	}
}

func TestGuardRefusesWhenTheStateIsUnknown(t *testing.T) {
	device := withMirroredVolume(t)
	device.Fail("Kube.List", errors.New("no answer"))
	addontest.WantError(t, device.Guard(name, sdk.Disruption{ClusterSize: 2}), "no answer")
}

// attach has a pod on node-1 use a volume.
func attach(device *plugintest.Device, volume, pod, controller string) {
	addontest.Put(device, `{apiVersion: v1, kind: Pod, spec: {nodeName: node-1},
  metadata: {namespace: app, name: %s, ownerReferences: [{kind: %q, controller: %t}]}}`,
		pod, controller, controller != "")
	put(device, "Volume", volume, `status: {state: attached, currentNodeID: node-1,
  kubernetesStatus: {namespace: app, workloadsStatus: [{podName: `+pod+`}]}}`)
}

func TestASingleCordonedNodeDetachesItsVolumes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		device := &plugintest.Device{Device: memhost.New(t.TempDir())}
		addontest.Put(device, `{apiVersion: v1, kind: Node, metadata: {name: node-1}}`)
		attach(device, "v", "db", "StatefulSet")
		attach(device, "w", "bare", "")
		attach(device, "x", "agent", "DaemonSet")
		attach(device, "z", "tolerant", "ReplicaSet")
		addontest.Set(device, podRef("app", "tolerant"), []any{sdk.Object{"operator": "Exists"}}, "spec", "tolerations")
		addontest.WantError(t, detach(t.Context(), device.Host()), "")
		wantWrites(t, device)

		addontest.Set(device, sdk.NodeRef("node-1"), true, "spec", "unschedulable")
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		addontest.WantError(t, detach(ctx, device.Host()), "volume v is still attached")
		wantWrites(t, device, "delete Pod app/db")

		time.AfterFunc(time.Minute, func() { addontest.Set(device, own("Volume", "v"), "detached", "status", "state") })
		addontest.WantError(t, detach(t.Context(), device.Host()), "")
	})
}

func TestRemoval(t *testing.T) {
	device := deployed(t, newest(t), "")
	put(device, "Volume", "v", "spec: {}")
	for _, dryRun := range []bool{true, false} {
		_, err := device.TryRemove(name, sdk.Removal{DryRun: dryRun})
		addontest.WantError(t, err, "Volume longhorn-system/v")
	}
	device.Remove(name, sdk.Removal{DeleteData: true, DryRun: true})
	wantWrites(t, device)

	destroy := sdk.Removal{DeleteData: true}
	before := device.Remove(name, destroy)
	writes := device.Writes()
	if writes[0] != "apply Setting longhorn-system/"+deletionFlag ||
		!slices.Contains(writes, "apply "+uninstallJobRef().String()) {
		t.Errorf("it wrote %q, want the flag and then the Job", writes)
	}
	device.Kube.Drop(own("Volume", "v"), managerRef())
	if after := device.Remove(name, destroy); after.Ready || after.Token() == before.Token() {
		t.Errorf("halfway through the Job the status is %+v", after)
	}

	device.Kube.SetCondition(uninstallJobRef(), "Failed", "True")
	_, err := device.TryRemove(name, destroy)
	addontest.WantError(t, err, "failed")
	addontest.WantWait(t, device.Remove(name, destroy), "to complete")
	wantWrites(t, device, "delete "+uninstallJobRef().String(), "apply "+uninstallJobRef().String())

	device.Kube.Drop(own("Node", "node-1"), own("EngineImage", "ei"), own("InstanceManager", "im"))
	addontest.WantWait(t, device.Remove(name, destroy), "to complete")
	device.Kube.MarkReady(uninstallJobRef())
	addontest.WantReady(t, device.Remove(name, destroy), "")
	if device.Kube.Object(uninstallJobRef()) != nil || device.Kube.Object(own("Setting", versionSetting)) != nil {
		t.Error("the Job or the version setting is left")
	}
	device.Writes()
	addontest.WantReady(t, device.Remove(name, destroy), "") // as after a power cut
	wantWrites(t, device)
}

func TestANodeAloneIsNotRemovedFromUnderVolumes(t *testing.T) {
	device := withMirroredVolume(t)
	_, err := device.TryRemove(name+"-node", sdk.Removal{DryRun: true})
	addontest.WantError(t, err, "--delete-data")
}

func TestRemovalIsCancelled(t *testing.T) {
	for cause, interrupt := range map[string]func(*testing.T, *plugintest.Device){
		"a new volume": func(t *testing.T, device *plugintest.Device) {
			put(device, "Volume", "v", "spec: {}")
			_, err := device.TryRemove(name, sdk.Removal{})
			addontest.WantError(t, err, "--delete-data")
		},
		"a resume": func(_ *testing.T, device *plugintest.Device) { device.Apply(name) },
	} {
		t.Run(cause, func(t *testing.T) {
			device := deployed(t, newest(t), "")
			addontest.WantWait(t, device.Remove(name, sdk.Removal{}), "to complete")
			interrupt(t, device)
			if device.Kube.Object(uninstallJobRef()) != nil ||
				device.Kube.Object(own("Setting", deletionFlag)).String("value") != "false" {
				t.Error("the Job is left, or may still delete")
			}
		})
	}
}

package longhorn

import (
	"fmt"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/plugintest"
)

const upkeepPart = "longhorn-upkeep"

func grow(device *plugintest.Device, nodes int) {
	var members []sdk.Member
	for i := range nodes {
		members = append(members, sdk.Member{Name: fmt.Sprint("node-", i+1), Ready: true})
	}
	device.Facts.SetMembers(members...)
}

// provision makes a volume as its class would, with a number of replicas.
func provision(device *plugintest.Device, volume, class string, replicas int) {
	put(device, "Volume", volume,
		fmt.Sprintf(`spec: {numberOfReplicas: %d}, status: {currentImage: engine, kubernetesStatus: {pvName: %s}}`,
			replicas, volume))
	addontest.Put(device, `{apiVersion: v1, kind: PersistentVolume,
  metadata: {name: %s, annotations: {pv.kubernetes.io/provisioned-by: %s}},
  spec: {storageClassName: %s, csi: {volumeAttributes: {numberOfReplicas: "%d"}}}}`, volume, driver, class, replicas)
}

func TestVolumesThatFollowTheDefaultGainReplicas(t *testing.T) {
	device := addontest.Start(t, New(), "storage_classes = {vm = {migratable = true}, scratch = {replicas = 1}}")
	put(device, "EngineImage", "ei", "spec: {image: engine}, status: {state: deployed}")
	put(device, "EngineImage", "old", "spec: {image: old}, status: {state: deploying}")
	for volume, class := range map[string]string{
		"plain": name, "vm": "vm", "scratch": "scratch", "foreign": "theirs", "edited": name, "local": name, "old": name,
	} {
		provision(device, volume, class, 1)
	}
	put(device, "Volume", "manual", "spec: {numberOfReplicas: 1}, status: {currentImage: engine}")
	addontest.Set(device, own("Volume", "local"), "strict-local", "spec", "dataLocality")
	addontest.Set(device, own("Volume", "old"), "old", "status", "currentImage")
	want := func(nodes int, counts map[string]int) {
		t.Helper()
		grow(device, nodes)
		device.Converge(upkeepPart)
		for volume, count := range counts {
			if got := replicaCount(device.Kube.Object(own("Volume", volume))); got != count {
				t.Errorf("with %d nodes, volume %s has %d replicas, want %d", nodes, volume, got, count)
			}
		}
	}
	want(1, map[string]int{"plain": 1})
	want(2, map[string]int{
		"plain": 2, "vm": 2, "edited": 2, "scratch": 1, "foreign": 1, "local": 1, "manual": 1, "old": 1,
	})
	addontest.Set(device, own("Volume", "edited"), 1, "spec", "numberOfReplicas")
	addontest.Set(device, own("Volume", "old"), "engine", "status", "currentImage")
	want(4, map[string]int{"plain": 3, "edited": 1, "old": 3})
	want(2, map[string]int{"plain": 3})
}

func TestSidecarsAreScaledWithTheSite(t *testing.T) {
	device := deployed(t, addontest.Versions(t, name)[0], "")
	grow(device, 2)
	device.Apply(name)
	device.Converge(upkeepPart)
	for _, sidecar := range sidecars() {
		if got := device.Kube.Object(sidecarRef(sidecar)).Int("spec", "replicas"); got != 2 {
			t.Errorf("the %s has %d replicas", sidecar, got)
		}
	}
}

func TestAnOldEngineImageGoesWithItsLastVolume(t *testing.T) {
	device := addontest.Start(t, New(), "")
	put(device, "Setting", "default-engine-image", "value: 'engine:v1.12.1'")
	for engine, version := range map[string]string{"default": "v1.12.1", "next": "v1.12.2", "unused": "v1.10.2"} {
		put(device, "EngineImage", engine, "spec: {image: 'engine:"+version+"'}, status: {refCount: 0, noRefSince: then}")
	}
	put(device, "EngineImage", "used", "spec: {image: 'engine:v1.11.3'}, status: {refCount: 3}")
	put(device, "Volume", "v", "status: {currentImage: 'engine:v1.11.3'}")
	device.Apply(upkeepPart)
	wantWrites(t, device, "delete EngineImage longhorn-system/unused")
	addontest.WantReady(t, device.Check(upkeepPart), "volume v still runs the old engine image engine:v1.11.3")
}

func TestAnInstanceManagerStaysForPodsThatStay(t *testing.T) {
	for _, controller := range []string{"", "DaemonSet"} {
		device := addontest.Start(t, New(), "")
		addontest.Put(device, `{apiVersion: v1, kind: Node, metadata: {name: node-1}, spec: {unschedulable: true}}`)
		addontest.Put(device, `{apiVersion: v1, kind: Pod, spec: {nodeName: node-1},
  metadata: {namespace: %s, name: im, labels: {longhorn.io/component: instance-manager}}}`, namespace)
		want := func(when string, stays bool) {
			t.Helper()
			device.Converge(upkeepPart)
			got := device.Kube.Object(podRef(namespace, "im")).Get("metadata", "annotations", sdk.StaysOnNode) != nil
			if got != stays {
				t.Errorf("%s, beside a pod of %q, it stays: %t", when, controller, got)
			}
		}
		attach(device, "v", "agent", controller)
		attach(device, "w", "db", "StatefulSet")
		want("while another volume has yet to detach", false)
		addontest.Set(device, own("Volume", "w"), "detached", "status", "state")
		want("once that has", true)
		addontest.Set(device, sdk.NodeRef("node-1"), false, "spec", "unschedulable")
		want("after the drain", false)
	}
}

func TestANodeThatBecomesTheWitnessIsEmptied(t *testing.T) {
	device := withMirroredVolume(t)
	witness, longhornNode := sdk.NodeRef("node-2"), own("Node", "node-2")
	provision(device, "v", name, 2)
	provision(device, "only", name, 1)
	put(device, "Replica", "only",
		"spec: {volumeName: only, active: true, healthyAt: then, nodeID: node-2, diskID: node-2}")
	addontest.Set(device, witness, "true", "metadata", "labels", nodeLabel)
	device.Facts.SetMembers(sdk.Member{Name: "node-1"}, sdk.Member{Name: "node-2", Role: sdk.Witness})
	manager := manifest.PodSpec(addon.Find(device.Render(name), "DaemonSet", managerRef().Name))
	if manager.Get("affinity") != nil ||
		!tolerated(manager.Objects("tolerations"), sdk.Object{"key": "keelson.dev/witness", "effect": "NoSchedule"}) {
		t.Error("the manager leaves before the replicas can")
	}

	device.Apply(upkeepPart)
	spec := device.Kube.Object(longhornNode).Object("spec")
	if !spec.Bool("evictionRequested") || spec.Get("allowScheduling") != false {
		t.Fatalf("the witness's Longhorn Node is %v", spec)
	}
	device.Converge(upkeepPart)
	state := func() (runsLonghorn, hasData bool) {
		metadata := device.Kube.Object(witness).Object("metadata")
		return metadata.Get("labels", nodeLabel) != nil, metadata.Get("annotations", sdk.HoldsData) != nil
	}
	if runs, hasData := state(); !runs || !hasData || device.Kube.Object(own("Replica", "only")) == nil {
		t.Fatal("the last copy was given up")
	}
	if device.Kube.Object(own("Replica", "node-2")) != nil || replicaCount(device.Kube.Object(own("Volume", "v"))) != 1 {
		t.Error("a surplus replica stays, or its volume is left degraded")
	}

	device.Kube.Drop(own("Replica", "only")) // Longhorn has moved it
	device.Converge(upkeepPart)
	if runs, hasData := state(); runs || hasData {
		t.Error("Longhorn stays on an empty witness")
	}
	addontest.Set(device, longhornNode,
		[]any{sdk.Object{"type": "Ready", "status": "False", "reason": "ManagerPodMissing"}}, "status", "conditions")
	if device.Converge(upkeepPart); device.Kube.Object(longhornNode) != nil {
		t.Error("Longhorn still lists the witness")
	}
}

func TestAWitnessThatGetsItsRoleBackTakesReplicasAgain(t *testing.T) {
	device := withMirroredVolume(t)
	device.Facts.SetMembers(sdk.Member{Name: "node-1"}, sdk.Member{Name: "node-2", Role: sdk.Witness})
	device.Apply(upkeepPart)
	grow(device, 2)
	device.Converge(upkeepPart)
	spec := device.Kube.Object(own("Node", "node-2")).Object("spec")
	if spec.Bool("evictionRequested") || !spec.Bool("allowScheduling") {
		t.Errorf("its Longhorn Node is %v", spec)
	}
}

package node

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/cni"
	"keelson.dev/keelson/sdk/plugintest"
)

func putNode(t *testing.T, device *plugintest.Device, fields sdk.Object) sdk.Ref {
	t.Helper()
	facts, err := device.Facts.Node(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	node := sdk.Object{
		"apiVersion": "v1", "kind": "Node", "metadata": sdk.Object{"name": facts.Name},
		"status": sdk.Object{
			"nodeInfo":   sdk.Object{"bootID": facts.BootID},
			"conditions": []sdk.Object{{"type": "Ready", "status": "True"}},
		},
	}
	node.Merge(fields)
	device.Kube.Put(node)
	return node.Ref()
}

func TestBridgeFollowsTheNodesRangeAndLeavesWithNone(t *testing.T) {
	const conflist = "/etc/cni/net.d/" + bridgeFile
	device := newDevice(t)
	device.Describe("")
	device.Apply(bridgeName)
	wantWaiting(t, device.Check(bridgeName), "CNI plugin bridge")
	addCNIPlugins(device)
	device.Converge(bridgeName)
	wantText(t, device.ReadFile(conflist), `"10.244.0.0/24"`)

	putNode(t, device, sdk.Object{"spec": sdk.Object{"podCIDR": "10.244.3.0/24"}})
	if writes := device.Converge(podRangeName); len(writes) > 0 {
		t.Fatalf("a node on its own wrote %q", writes)
	}
	device.Facts.SetMembers(sdk.Member{Name: "node-0"}, sdk.Member{Name: "node-1"})
	device.Converge(podRangeName)
	device.Converge(bridgeName)
	wantText(t, device.ReadFile(conflist), `"10.244.3.0/24"`)

	device.Describe(`network = "none"`)
	device.Converge(bridgeName)
	if exists(device, conflist) {
		t.Fatal("the bridge's config stayed")
	}
}

func TestANodeThatJoinsAgainWaitsForItsNewRange(t *testing.T) {
	const conflist, pods = "/etc/cni/net.d/" + bridgeFile, "/var/lib/kubelet/pods"
	device := newDevice(t)
	addCNIPlugins(device)
	device.Board.Cluster.Endpoint = "192.0.2.9:6443"
	device.Describe("")
	device.WriteFile(pods+"/one", "")
	putNode(t, device, sdk.Object{"spec": sdk.Object{"podCIDR": "10.244.3.0/24"}})
	device.Converge(podRangeName)
	device.Apply(bridgeName)
	wantText(t, device.ReadFile(conflist), `"10.244.3.0/24"`)
	if err := os.RemoveAll(device.Path(pods)); err != nil {
		t.Fatal(err)
	}
	if device.Apply(bridgeName); exists(device, conflist) {
		t.Fatal("the old range is still in use")
	}
}

// Multus comes after the primary network and before the pod network, and exits if it finds no config to wrap.
func TestInAClusterThePrimaryNetworkHasItsConfigBeforeTheNodeIsReady(t *testing.T) {
	device := newDevice(t)
	addCNIPlugins(device)
	device.Board.Cluster.Endpoint = "192.0.2.9:6443"
	components := device.Describe("")
	at := slices.IndexFunc(components, func(c sdk.Component) bool { return slices.Contains(c.Provides, cni.Primary) })
	if at < 0 || slices.Contains(components[at].Provides, sdk.PodNetwork) {
		t.Fatal("no component provides the primary network alone")
	}
	device.Converge(bridgeName)
	putNode(t, device, nil)
	wantWaiting(t, device.Check(components[at].Name), "a pod range")
	registered := putNode(t, device, sdk.Object{"spec": sdk.Object{"podCIDR": "10.244.3.0/24"}})
	device.Kube.SetCondition(registered, "Ready", "False")
	device.Converge(components[at].Name)
	wantText(t, device.ReadFile("/etc/cni/net.d/"+bridgeFile), `"10.244.3.0/24"`)
}

func addCNIPlugins(device *plugintest.Device) {
	for _, plugin := range []string{"bridge", "host-local", "portmap"} {
		device.WriteFile("/usr/lib/cni/"+plugin, "a program")
	}
}

func TestTheBridgeGivesWayToAnAddOn(t *testing.T) {
	device := newDevice(t)
	addCNIPlugins(device)
	device.Describe("")
	device.Converge(bridgeName)
	device.Facts.Contribute(cni.Choice{Provider: "flannel"}.Contribution())
	if !device.Check(bridgeName).Drifted {
		t.Error("the add-on went unnoticed")
	}
	device.Converge(bridgeName)
	if exists(device, "/etc/cni/net.d/"+bridgeFile) {
		t.Error("the bridge's config stayed")
	}
}

func TestReadyFromAnEarlierBootDoesNotCount(t *testing.T) {
	device := newDevice(t)
	device.Describe(`network = "none"`)
	wantWaiting(t, device.Check("node-ready"), "register")
	putNode(t, device, sdk.Object{"status": sdk.Object{"nodeInfo": sdk.Object{"bootID": "earlier"}}})
	wantWaiting(t, device.Check("node-ready"), "in this boot")
	device.Kube.SetCondition(putNode(t, device, nil), "Ready", "False")
	wantWaiting(t, device.Check("node-ready"), "to be Ready")
}

func TestLabelsAndTaintsFollowTheConfigAndOthersStay(t *testing.T) {
	device := newDevice(t)
	ref := putNode(t, device, sdk.Object{
		"metadata": sdk.Object{"labels": sdk.Object{"theirs": "1"}},
		"spec": sdk.Object{
			"taints": []sdk.Object{{"key": "theirs", "effect": "NoExecute", "timeAdded": "2026-01-01T00:00:00Z"}},
		},
	})
	want := func(labels, taints string) {
		t.Helper()
		device.Describe("")
		device.Converge(metadataName)
		node := device.Kube.Object(ref)
		if got := fmt.Sprint(node.Object("metadata", "labels"), node.Objects("spec", "taints")); got != labels+" "+taints {
			t.Fatalf("got %s", got)
		}
	}
	const theirs = "map[effect:NoExecute key:theirs timeAdded:2026-01-01T00:00:00Z]"

	device.Board.Node.Labels = map[string]string{"zone": "a", "empty": ""}
	device.Board.Node.Annotations = map[string]string{"note": "x"}
	device.Board.Node.Taints = []sdk.Taint{{Key: "edge", Value: "1", Effect: "NoSchedule"}}
	want("map[empty: keelson.dev/role:control-plane theirs:1 zone:a]",
		"["+theirs+" map[effect:NoSchedule key:edge value:1]]")

	device.Board.Node.Taints[0].Value = "2"
	want("map[empty: keelson.dev/role:control-plane theirs:1 zone:a]",
		"["+theirs+" map[effect:NoSchedule key:edge value:2]]")

	device.Board.Node = sdk.NodeConfig{Role: sdk.ControlPlane}
	device.Facts.Contribute(sdk.Contribute(metadataName, nodeMetadata{Labels: map[string]string{"vendor": "v"}}))
	want("map[keelson.dev/role:control-plane theirs:1 vendor:v]", "["+theirs+"]")
	if device.Kube.Object(ref).Get("metadata", "annotations", "note") != nil {
		t.Fatal("the annotation stayed")
	}
}

func TestTheBridgeFindsAlpinesPlugins(t *testing.T) {
	device := newDevice(t)
	for _, plugin := range []string{"bridge", "host-local", "portmap"} {
		device.WriteFile("/usr/libexec/cni/"+plugin, "a program")
	}
	device.Describe("")
	device.Converge(bridgeName)
	wantText(t, bridge{}.requires().Programs[0], "|/usr/libexec/cni/bridge|")
}

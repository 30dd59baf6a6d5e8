package tiebreaker

import (
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
)

func witness(t *testing.T) (*plugintest.Device, sdk.Object) {
	t.Helper()
	device := plugintest.New(t, New())
	device.Board.Node.Role = sdk.Witness
	device.Describe("")
	self, err := device.Facts.Node(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	node := sdk.Object{"apiVersion": "v1", "kind": "Node", "metadata": sdk.Object{"name": self.Name}}
	device.Kube.Put(node)
	return device, node
}

func TestCordonComesBackAndGoesWithTheRole(t *testing.T) {
	device, node := witness(t)
	cordoned := func() bool {
		device.Converge(name)
		return device.Kube.Object(node.Ref()).Bool("spec", "unschedulable")
	}
	if !cordoned() || !strings.Contains(string(device.Component(name).Contributions[0].Settings), taintKey) {
		t.Fatal("the witness takes pods")
	}
	if device.Kube.Put(node); !device.Check(name).Drifted || !cordoned() {
		t.Fatal("an uncordon stuck")
	}
	device.Board.Node.Role = sdk.ControlPlane
	if device.Describe(""); cordoned() {
		t.Fatal("a former witness stays cordoned")
	}
	node.Set(true, "spec", "unschedulable")
	if device.Kube.Put(node); !cordoned() {
		t.Fatal("an operator's cordon was lifted")
	}
}

func TestDrainEvictsOnlyWhatCanLiveElsewhere(t *testing.T) {
	device, node := witness(t)
	for pod, controller := range map[string]string{
		"web": "ReplicaSet", "agent": "DaemonSet", "bare": "", "tolerant": "ReplicaSet",
	} {
		object := sdk.Object{"apiVersion": "v1", "kind": "Pod", "metadata": sdk.Object{
			"namespace": "default", "name": pod,
			"ownerReferences": []sdk.Object{{"kind": controller, "controller": controller != ""}},
		}, "spec": sdk.Object{"nodeName": node.Ref().Name}}
		if pod == "tolerant" {
			object.Set([]sdk.Object{{"operator": "Exists"}}, "spec", "tolerations")
		}
		device.Kube.Put(object)
	}
	if writes := fmt.Sprint(device.Converge(name + "-drain")); writes != "[evict Pod default/web]" {
		t.Errorf("the drain did %s", writes)
	}
	warnings := fmt.Sprint(device.Check(name + "-drain").Warnings)
	if !strings.Contains(warnings, "Pod default/bare, Pod default/tolerant stays") {
		t.Errorf("the warnings: %s", warnings)
	}
}

func TestQuorumWarnings(t *testing.T) {
	up, tie := sdk.Member{Role: sdk.ControlPlane, Ready: true}, sdk.Member{Role: sdk.Witness, Ready: true}
	for want, members := range map[string]sdk.Members{
		"[]":               {up, up, tie, {Role: sdk.Worker}},
		"only two":         {up, up},
		"breaks no tie":    {up, up, up, tie},
		"with b not Ready": {up, tie, {Name: "b", Role: sdk.ControlPlane}},
	} {
		if got := fmt.Sprint(quorumWarnings(members)); !strings.Contains(got, want) {
			t.Errorf("%v: %s", members, got)
		}
	}
}

func TestTheCordonWaitsUntilDataHasMoved(t *testing.T) {
	device, node := witness(t)
	device.Converge(name)
	for _, hasData := range []any{"true", nil} {
		device.Kube.Edit(node.Ref(), func(o sdk.Object) {
			o.Merge(sdk.Object{"metadata": sdk.Object{"annotations": sdk.Object{sdk.HoldsData: hasData}}})
		})
		device.Converge(name)
		cordoned := device.Kube.Object(node.Ref()).Bool("spec", "unschedulable")
		warnings := fmt.Sprint(device.Check(name).Warnings)
		if cordoned != (hasData == nil) || strings.Contains(warnings, "still has volume data") == cordoned {
			t.Errorf("with the mark %v: cordoned is %t, and the warnings are %s", hasData, cordoned, warnings)
		}
	}
}

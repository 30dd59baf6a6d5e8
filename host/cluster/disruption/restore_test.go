package disruption_test

import (
	"context"
	"errors"
	"testing"

	"keelson.dev/keelson/host/cluster/disruption"
	"keelson.dev/keelson/host/services/state"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest/memhost"
)

// A host that dies midway undoes nothing; here the API goes away instead.
func TestNextHostUndoesADrainThatWasCutShort(t *testing.T) {
	for _, cordonedBefore := range []bool{false, true} {
		device := memhost.New(t.TempDir())
		self, err := device.Facts.Node(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		node := sdk.Object{
			"apiVersion": "v1", "kind": "Node", "metadata": sdk.Object{"name": self.Name},
			"spec": sdk.Object{"unschedulable": cordonedBefore},
		}
		device.Kube.Put(node, disruption.EmptyLock())
		device.Facts.SetMembers(sdk.Member{Name: self.Name, Ready: true}, sdk.Member{Name: "peer", Ready: true})
		options := disruption.Options{
			Kube: device.Kube, Facts: device.Facts, State: state.Open(t.TempDir()).Host(),
			Clustered: func() bool { return true },
			Guards:    func(context.Context, sdk.Disruption) error { return nil },
		}
		device.Observe(func(_ context.Context, moment string) {
			if moment == "before Kube.List" {
				device.Fail("Kube", errors.New("gone"))
			}
		})
		if (&disruption.Manager{Options: options}).Drain(t.Context(), sdk.Outage{Action: sdk.Reboot, Timeout: 1}) == nil {
			t.Fatal("the drain ended well")
		}
		device.Observe(nil)
		device.Fail("Kube", nil)
		look := func() (cordoned, locked bool) {
			return device.Kube.Object(node.Ref()).Bool("spec", "unschedulable"),
				len(device.Kube.Object(disruption.EmptyLock().Ref()).Object("data")) > 0
		}
		if cordoned, locked := look(); !cordoned || !locked {
			t.Fatal("the drain did not get that far")
		}
		_, err = (&disruption.Manager{Options: options}).Recover(t.Context())
		if cordoned, locked := look(); err != nil || cordoned != cordonedBefore || locked {
			t.Errorf("cordoned before: %t, now: %t; locked: %t; %v", cordonedBefore, cordoned, locked, err)
		}
	}
}

func TestADrainEndsWithItsNodeOrItsDisk(t *testing.T) {
	for situation, stays := range map[string]bool{"a reboot": true, "another cluster": false, "a blank disk": false} {
		device := memhost.New(t.TempDir())
		self, err := device.Facts.Node(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		node := sdk.Object{"apiVersion": "v1", "kind": "Node", "metadata": sdk.Object{"name": self.Name}}
		device.Kube.Put(node, disruption.EmptyLock())
		options := disruption.Options{
			Kube: device.Kube, Facts: device.Facts, State: state.Open(t.TempDir()).Host(),
			Clustered: func() bool { return true },
			Guards:    func(context.Context, sdk.Disruption) error { return nil },
		}
		if err := (&disruption.Manager{Options: options}).Drain(t.Context(), sdk.Outage{Action: sdk.Drain}); err != nil {
			t.Fatal(err)
		}
		switch options.BootID = "next"; situation {
		case "another cluster":
			device.Kube.Drop(node.Ref())
			device.Kube.Put(node)
		case "a blank disk":
			options.State = state.Open(t.TempDir()).Host()
		}
		manager := &disruption.Manager{Options: options}
		_, err = manager.Recover(t.Context())
		locked := len(device.Kube.Object(disruption.EmptyLock().Ref()).Object("data")) > 0
		if err != nil || locked != stays || (len(manager.Warnings()) > 0) != stays {
			t.Errorf("after %s: locked is %t, with the warnings %q; %v", situation, locked, manager.Warnings(), err)
		}
	}
}

func TestTheLockOutlastsATrialAndTheCordonDoesNot(t *testing.T) {
	device := memhost.New(t.TempDir())
	self, err := device.Facts.Node(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	node := sdk.Object{"apiVersion": "v1", "kind": "Node", "metadata": sdk.Object{"name": self.Name}}
	node.Set([]sdk.Object{{"type": "Ready", "status": "True"}}, "status", "conditions")
	device.Kube.Put(node, disruption.EmptyLock())
	device.Facts.SetMembers(sdk.Member{Name: self.Name, Ready: true}, sdk.Member{Name: "peer", Ready: true})
	var ready bool
	options := disruption.Options{
		Kube: device.Kube, Facts: device.Facts, State: state.Open(t.TempDir()).Host(), Clustered: func() bool { return true },
		Guards: func(context.Context, sdk.Disruption) error { return nil }, Ready: func() bool { return ready },
	}
	if err := (&disruption.Manager{Options: options}).Drain(t.Context(), sdk.Outage{Action: sdk.Upgrade}); err != nil {
		t.Fatal(err)
	}
	options.BootID = "next"
	manager := &disruption.Manager{Options: options}
	for _, step := range []struct {
		onTrial       string
		ready, locked bool
	}{{"true", false, true}, {"true", true, true}, {"false", false, true}, {"false", true, false}} {
		ready = step.ready
		device.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, step.onTrial)
		again, err := manager.Recover(t.Context())
		cordoned := device.Kube.Object(node.Ref()).Bool("spec", "unschedulable")
		locked := len(device.Kube.Object(disruption.EmptyLock().Ref()).Object("data")) > 0
		if err != nil || cordoned || locked != step.locked || (again > 0) != locked {
			t.Errorf("at %+v: cordoned: %t, locked: %t, again in %s; %v", step, cordoned, locked, again, err)
		}
	}
}

func TestALoneNodeIsCordonedForItsRebootAndNoLonger(t *testing.T) {
	device := memhost.New(t.TempDir())
	node := sdk.Object{"apiVersion": "v1", "kind": "Node", "metadata": sdk.Object{"name": "node-1"}}
	node.Set([]sdk.Object{{"type": "Ready", "status": "True"}}, "status", "conditions")
	pod := podOn("node-1", "web")
	device.Kube.Put(node, pod, disruption.EmptyLock())
	options := allowAll(t, device)
	if err := (&disruption.Manager{Options: options}).Drain(t.Context(), sdk.Outage{Action: sdk.Reboot}); err != nil {
		t.Fatal(err)
	}
	cordoned := func() bool { return device.Kube.Object(node.Ref()).Bool("spec", "unschedulable") }
	if !cordoned() || device.Kube.Object(pod.Ref()) == nil ||
		len(device.Kube.Object(disruption.EmptyLock().Ref()).Object("data")) > 0 {
		t.Fatal("it is not cordoned, lost a pod or took the lock")
	}
	options.BootID = "next"
	manager := &disruption.Manager{Options: options}
	if again, err := manager.Recover(t.Context()); err != nil || again > 0 || cordoned() || len(manager.Warnings()) > 0 {
		t.Errorf("in the next boot: cordoned: %t, again in %s, warnings %q; %v", cordoned(), again, manager.Warnings(), err)
	}
}

func TestADrainPassesOverAPodThatStays(t *testing.T) {
	device := memhost.New(t.TempDir())
	staying, moving := podOn("node-1", "storage"), podOn("node-1", "web")
	staying.Set("true", "metadata", "annotations", sdk.StaysOnNode)
	device.Kube.Put(sdk.Object{"apiVersion": "v1", "kind": "Node", "metadata": sdk.Object{"name": "node-1"}}, staying,
		moving, disruption.EmptyLock())
	device.Facts.SetMembers(sdk.Member{Name: "node-1", Ready: true}, sdk.Member{Name: "peer", Ready: true})
	err := (&disruption.Manager{Options: allowAll(t, device)}).Drain(t.Context(), sdk.Outage{Action: sdk.Reboot})
	if err != nil || device.Kube.Object(staying.Ref()) == nil || device.Kube.Object(moving.Ref()) != nil {
		t.Errorf("the wrong pods went; %v", err)
	}
}

func podOn(node, name string) sdk.Object {
	return sdk.Object{"apiVersion": "v1", "kind": "Pod", "spec": sdk.Object{"nodeName": node}, "metadata": sdk.Object{
		"namespace": "default", "name": name, "ownerReferences": []sdk.Object{{"kind": "ReplicaSet", "controller": true}},
	}}
}

// allowAll is for a device that has no Guard and never gets ready.
func allowAll(t *testing.T, device *memhost.Device) disruption.Options {
	return disruption.Options{
		Kube: device.Kube, Facts: device.Facts, State: state.Open(t.TempDir()).Host(), Clustered: func() bool { return true },
		Guards: func(context.Context, sdk.Disruption) error { return nil }, Ready: func() bool { return false },
	}
}

func TestARefusalLeavesTheLastRebootToEndAsItWould(t *testing.T) {
	for _, refused := range []sdk.Action{sdk.Reboot, sdk.Upgrade, sdk.Drain} {
		device := memhost.New(t.TempDir())
		node := sdk.Object{"apiVersion": "v1", "kind": "Node", "metadata": sdk.Object{"name": "node-1"}}
		node.Set([]sdk.Object{{"type": "Ready", "status": "True"}}, "status", "conditions")
		device.Kube.Put(node, disruption.EmptyLock())
		device.Facts.SetMembers(sdk.Member{Name: "node-1", Ready: true}, sdk.Member{Name: "peer", Ready: true})
		options := allowAll(t, device)
		if err := (&disruption.Manager{Options: options}).Drain(t.Context(), sdk.Outage{Action: sdk.Reboot}); err != nil {
			t.Fatal(err)
		}
		options.BootID, options.Ready = "next", func() bool { return true }
		options.Guards = func(context.Context, sdk.Disruption) error { return errors.New("not now") }
		manager := &disruption.Manager{Options: options}
		if manager.Drain(t.Context(), sdk.Outage{Action: refused}) == nil || manager.Drained(t.Context(), refused) {
			t.Errorf("a refused %s counts as done, so its retry would ask no Guard", refused)
		}
		_, err := manager.Recover(t.Context())
		cordoned := device.Kube.Object(node.Ref()).Bool("spec", "unschedulable")
		locked := len(device.Kube.Object(disruption.EmptyLock().Ref()).Object("data")) > 0
		if err != nil || cordoned || locked {
			t.Errorf("after a refused %s: cordoned: %t, locked: %t; %v", refused, cordoned, locked, err)
		}
	}
}

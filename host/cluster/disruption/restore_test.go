package disruption_test

import (
	"context"
	"errors"
	"testing"

	"keelson.dev/keelson/host/cluster/disruption"
	"keelson.dev/keelson/host/state"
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
		node := sdk.Object{"apiVersion": "v1", "kind": "Node", "metadata": sdk.Object{"name": self.Name}, "spec": sdk.Object{"unschedulable": cordonedBefore}}
		device.Kube.Put(node, disruption.EmptyLock())
		device.Facts.SetMembers(sdk.Member{Name: self.Name, Ready: true}, sdk.Member{Name: "peer", Ready: true})
		options := disruption.Options{
			Kube: device.Kube, Facts: device.Facts, State: state.Open(t.TempDir()).Host(), Clustered: func() bool { return true },
			Guards: func(context.Context, sdk.Disruption) error { return nil },
		}
		device.Observe(func(_ context.Context, moment string) {
			if moment == "before Kube.List" {
				device.Fail("Kube", errors.New("gone"))
			}
		})
		if (&disruption.Keeper{Options: options}).Drain(t.Context(), sdk.Outage{Action: sdk.Reboot, Timeout: 1}) == nil {
			t.Fatal("the drain ended well")
		}
		device.Observe(nil)
		device.Fail("Kube", nil)
		look := func() (cordoned, locked bool) {
			return device.Kube.Object(node.Ref()).Bool("spec", "unschedulable"), len(device.Kube.Object(disruption.EmptyLock().Ref()).Object("data")) > 0
		}
		if cordoned, locked := look(); !cordoned || !locked {
			t.Fatal("the drain did not get that far")
		}
		_, err = (&disruption.Keeper{Options: options}).Recover(t.Context())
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
			Kube: device.Kube, Facts: device.Facts, State: state.Open(t.TempDir()).Host(), Clustered: func() bool { return true },
			Guards: func(context.Context, sdk.Disruption) error { return nil },
		}
		if err := (&disruption.Keeper{Options: options}).Drain(t.Context(), sdk.Outage{Action: sdk.Drain}); err != nil {
			t.Fatal(err)
		}
		switch options.BootID = "next"; situation {
		case "another cluster":
			device.Kube.Drop(node.Ref())
			device.Kube.Put(node)
		case "a blank disk":
			options.State = state.Open(t.TempDir()).Host()
		}
		keeper := &disruption.Keeper{Options: options}
		_, err = keeper.Recover(t.Context())
		locked := len(device.Kube.Object(disruption.EmptyLock().Ref()).Object("data")) > 0
		if err != nil || locked != stays || (len(keeper.Warnings()) > 0) != stays {
			t.Errorf("after %s: locked is %t, with the warnings %q; %v", situation, locked, keeper.Warnings(), err)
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
	if err := (&disruption.Keeper{Options: options}).Drain(t.Context(), sdk.Outage{Action: sdk.Upgrade}); err != nil {
		t.Fatal(err)
	}
	options.BootID = "next"
	keeper := &disruption.Keeper{Options: options}
	for _, step := range []struct {
		onTrial       string
		ready, locked bool
	}{{"true", false, true}, {"true", true, true}, {"false", false, true}, {"false", true, false}} {
		ready = step.ready
		device.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, step.onTrial)
		again, err := keeper.Recover(t.Context())
		cordoned := device.Kube.Object(node.Ref()).Bool("spec", "unschedulable")
		locked := len(device.Kube.Object(disruption.EmptyLock().Ref()).Object("data")) > 0
		if err != nil || cordoned || locked != step.locked || (again > 0) != locked {
			t.Errorf("at %+v: cordoned: %t, locked: %t, again in %s; %v", step, cordoned, locked, again, err)
		}
	}
}

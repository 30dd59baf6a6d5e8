package kubevirt

import (
	"errors"
	"strings"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/plugintest"
)

func machineRef() sdk.Ref {
	return sdk.Ref{APIVersion: apiVersion, Kind: "VirtualMachineInstance", Namespace: "vms", Name: "a"}
}

func withMachine(t *testing.T) *plugintest.Device {
	t.Helper()
	device := addontest.Start(t, New(), "")
	addontest.Put(device, nodeYAML, "node-1")
	addontest.Put(device, nodeYAML, "node-2")
	addontest.Put(device, `{apiVersion: %s, kind: VirtualMachineInstance, metadata: {namespace: vms, name: a},
  status: {phase: Running, nodeName: node-1, conditions: [{type: LiveMigratable, status: "True"}]}}`, apiVersion)
	return device
}

func TestGuard(t *testing.T) {
	unmovable := []any{sdk.Object{"type": "LiveMigratable", "status": "False", "reason": "DisksNotLiveMigratable"}}
	for title, c := range map[string]struct {
		machine, peer sdk.Object
		alone, stop   bool
		want          string
	}{
		"it can move": {},
		"its disks cannot": {
			machine: sdk.Object{"status": sdk.Object{"conditions": unmovable}}, want: "vms/a (DisksNotLiveMigratable)",
		},
		"it may be stopped": {machine: sdk.Object{"status": sdk.Object{"conditions": unmovable}}, stop: true},
		"it runs elsewhere": {machine: sdk.Object{"status": sdk.Object{"conditions": unmovable, "nodeName": "node-2"}}},
		"it has ended":      {machine: sdk.Object{"status": sdk.Object{"conditions": unmovable, "phase": "Succeeded"}}},
		"it opted out": {
			machine: sdk.Object{"spec": sdk.Object{"evictionStrategy": "None"}}, want: "evictionStrategy is None",
		},
		"the node is alone":   {alone: true, want: "no other node"},
		"the peer is drained": {peer: sdk.Object{"spec": sdk.Object{"unschedulable": true}}, want: "no other node"},
		"it is arriving": {
			machine: sdk.Object{"status": sdk.Object{
				"nodeName": "node-2", "migrationState": sdk.Object{"targetNode": "node-1"},
			}},
			stop: true, want: "migrating to this node",
		},
	} {
		t.Run(title, func(t *testing.T) {
			device := withMachine(t)
			device.Kube.Edit(machineRef(), func(o sdk.Object) { o.Merge(c.machine) })
			device.Kube.Edit(nodeRef("node-2"), func(o sdk.Object) { o.Merge(c.peer) })
			disruption := sdk.Disruption{Action: sdk.Reboot, ClusterSize: 2, AllowStop: c.stop}
			if c.alone {
				disruption.ClusterSize = 1
			}
			addontest.WantError(t, device.Guard(name, disruption), c.want)
		})
	}
}

func TestGuardRefusesWhenTheStateIsUnknown(t *testing.T) {
	device := withMachine(t)
	device.Fail("Kube.List", errors.New("no answer"))
	addontest.WantError(t, device.Guard(name, sdk.Disruption{ClusterSize: 2, AllowStop: true}), "no answer")
}

func TestGuardKnowsThatAStopMigratesNothing(t *testing.T) {
	device, stop := withMachine(t), sdk.Disruption{Action: sdk.Stop, ClusterSize: 2}
	addontest.WantError(t, device.Guard(name, stop), "vms/a (a stop does not migrate it")
	stop.AllowStop = true
	addontest.WantError(t, device.Guard(name, stop), "")
}

func TestRemovalProtectsTheSnapshotsOfADeletedMachine(t *testing.T) {
	for _, kind := range []string{"VirtualMachineSnapshot", "VirtualMachineSnapshotContent"} {
		device := deployed(t, newest(t), "")
		addontest.Put(device, `{apiVersion: %s, kind: %s, metadata: {namespace: vms, name: a}}`, snapshotAPI, kind)
		_, err := device.TryRemove(name, sdk.Removal{})
		addontest.WantError(t, err, kind+" vms/a")
	}
}

func TestVNCExplainsWhatItCannotOpen(t *testing.T) {
	device := withMachine(t)
	addontest.Set(device, machineRef(), "Scheduling", "status", "phase")
	for args, want := range map[string]string{
		"": "usage", "a": "usage", "vms/../a": "usage", "vms/a 70000": "not a port", "vms/b": "no virtual machine vms/b",
		"vms/a": `phase "Scheduling"`,
	} {
		addontest.WantError(t, device.TryRun("", "vnc", strings.Fields(args)...).Err, want)
	}
}

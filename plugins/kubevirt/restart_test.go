package kubevirt

import (
	"errors"
	"net/http"
	"slices"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon/addontest"
)

const (
	machineYAML = `{apiVersion: kubevirt.io/v1, kind: VirtualMachine, metadata: {namespace: vms, name: %s},
  spec: {runStrategy: %s}, status: {%s}}`
	machinesPath = "/apis/subresources.kubevirt.io/v1/namespaces/vms/virtualmachines/"
)

func TestARebootRestartsOnlyRunningMachines(t *testing.T) {
	const rerun = "RerunOnFailure"
	for title, c := range map[string]struct {
		strategy, status string
		instance         sdk.Object
		inService, want  bool
	}{
		"RerunOnFailure":       {strategy: rerun, want: true},
		"Manual":               {strategy: "Manual", want: true},
		"Always":               {strategy: "Always"},
		"Once":                 {strategy: "Once"},
		"Halted":               {strategy: "Halted"},
		"no VirtualMachine":    {},
		"no cordon":            {strategy: rerun, inService: true},
		"its user stops it":    {strategy: rerun, status: "stateChangeRequests: [{action: Stop}]"},
		"its guest turned off": {strategy: "Manual", instance: sdk.Object{"status": sdk.Object{"phase": "Succeeded"}}},
		"it runs elsewhere":    {strategy: rerun, instance: sdk.Object{"status": sdk.Object{"nodeName": "node-2"}}},
		"it is being deleted": {strategy: rerun, instance: sdk.Object{"metadata": sdk.Object{
			"deletionTimestamp": "2026-01-01T00:00:00Z", "finalizers": []any{"kubevirt.io/virtualMachineControllerFinalize"},
		}}},
	} {
		t.Run(title, func(t *testing.T) {
			device := withMachine(t)
			if c.strategy != "" {
				addontest.Put(device, machineYAML, "a", c.strategy, c.status)
			}
			device.Kube.Edit(machineRef(), func(o sdk.Object) { o.Merge(c.instance) })
			addontest.Set(device, nodeRef("node-1"), !c.inService, "spec", "unschedulable")
			restarted := false
			device.Kube.Handle(machinesPath+"a/restart", func(request sdk.Request) ([]byte, error) {
				restarted = request.Method == http.MethodPut
				return nil, nil
			})
			if device.Stop("kubevirt-machines"); restarted != c.want {
				t.Errorf("restarted: %t", restarted)
			}
		})
	}
}

func TestARefusedRestartIsNamedAndBlocksNoOther(t *testing.T) {
	device := withMachine(t)
	addontest.Set(device, nodeRef("node-1"), true, "spec", "unschedulable")
	addontest.Put(device, `{apiVersion: %s, kind: VirtualMachineInstance, metadata: {namespace: vms, name: b},
  status: {phase: Running, nodeName: node-1}}`, apiVersion)
	for _, machine := range []string{"a", "b"} {
		addontest.Put(device, machineYAML, machine, "Manual", "")
		device.Kube.Handle(machinesPath+machine+"/restart", func(sdk.Request) ([]byte, error) {
			return nil, errors.New("no answer")
		})
	}
	err := device.TryStop("kubevirt-machines")
	addontest.WantError(t, err, "restart of virtual machine vms/a")
	addontest.WantError(t, err, "restart of virtual machine vms/b")
	if after := device.Component("kubevirt-machines").After; !slices.Contains(after, "storage") {
		t.Errorf("it follows %v, so storage may end the machines first", after)
	}
}

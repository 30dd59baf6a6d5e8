package node

import (
	"testing"

	"keelson.dev/keelson/sdk"
)

const (
	cpuState    = "/var/lib/kubelet/cpu_manager_state"
	deviceState = "/var/lib/kubelet/device-plugins/kubelet_internal_checkpoint"
	claimState  = "/var/lib/kubelet/dra_manager_state"
)

func TestCheckpointsAtBoot(t *testing.T) {
	device := newDevice(t)
	device.Describe("")
	device.WriteFile(cpuState, `{"policyName":"none"}`)
	device.WriteFile(deviceState, "")
	device.WriteFile(claimState, `{"data":"x"}`)
	device.Converge("kubelet-checkpoints")
	if exists(device, cpuState) || exists(device, deviceState) || !exists(device, claimState) {
		t.Fatal("want the stale and the damaged one gone, and the good one kept")
	}
	wantText(t, device.ReadFile("/var/lib/kubelet/.cpu_manager_state.set-aside"), "policyName")
}

func TestCheckpointsOfARunningKubelet(t *testing.T) {
	device := newDevice(t)
	device.Describe("")
	device.Services.SetStatus("kubelet", sdk.ServiceStatus{Running: true})
	device.WriteFile("/var/lib/kubelet/config.yaml", "kind: KubeletConfiguration")
	device.WriteFile(cpuState, `{"policyName":"none"}`)
	device.WriteFile(deviceState, "")
	device.Converge("kubelet-checkpoints")
	if !exists(device, cpuState) || !exists(device, deviceState) || !device.Services.Running("kubelet") {
		t.Fatal("a running kubelet was disturbed")
	}

	device.WriteFile("/var/lib/kubelet/config.yaml", "cpuManagerPolicy: static")
	if !device.Check("kubelet-checkpoints").Drifted {
		t.Fatal("a change of policy went unseen")
	}
	device.Converge("kubelet-checkpoints")
	if exists(device, cpuState) || device.Services.Running("kubelet") {
		t.Fatal("want the kubelet stopped and the checkpoint gone")
	}
}

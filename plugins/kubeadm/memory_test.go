package kubeadm

import "testing"

func TestAnUpgradeAloneTakesNoMemoryFromPods(t *testing.T) {
	device := foundedDevice(t)
	device.WriteFile(kubeletDir+"/config.yaml", "# of a release that reserves nothing\n")
	wantNoText(t, podAfter(device, "", apiServer), "256Mi")
	device.Apply("kubelet")
	wantNoText(t, device.ReadFile(kubeletDir+"/config.yaml"), "kubeReserved")
}

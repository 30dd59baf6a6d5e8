package kubeadm

import (
	"testing"

	"keelson.dev/keelson/sdk"
)

func TestKubeletStartsWithSwapAndCgroupV1(t *testing.T) {
	t.Parallel()
	for config, want := range map[string][]string{
		``:                              {"failSwapOn: false", "failCgroupV1: false"},
		`kubelet = {failSwapOn = true}`: {"failSwapOn: true", "failCgroupV1: false"},
	} {
		device := newDevice(t)
		device.Describe(config)
		device.Converge(filesName)
		device.Facts.SetOutput(sdk.Runtime, sdk.OutputCgroupDriver, "cgroupfs")
		device.Apply("kubelet")
		wantText(t, device.ReadFile(kubeletDir+"/"+kubeletConfigFile), want...)
	}
}

func TestAnUpgradeAloneTakesNoMemoryFromPods(t *testing.T) {
	t.Parallel()
	device := foundedDevice(t)
	device.WriteFile(kubeletDir+"/config.yaml", "# of a release that reserves nothing\n")
	wantNoText(t, podAfter(device, "", apiServer), "256Mi")
	device.Apply("kubelet")
	wantNoText(t, device.ReadFile(kubeletDir+"/config.yaml"), "kubeReserved")
}

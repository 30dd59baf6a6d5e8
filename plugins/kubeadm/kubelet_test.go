package kubeadm

import (
	"testing"

	"keelson.dev/keelson/sdk"
)

func TestKubeletStartsWithSwapAndCgroupV1(t *testing.T) {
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

package node

import (
	"slices"
	"testing"

	"keelson.dev/keelson/sdk"
)

func TestAFactoryResetIsToldOfTheStoreAndOfHostKeysThatAreMadeAgain(t *testing.T) {
	device := newDevice(t)
	declares := func(path string) bool {
		device.Describe("containerd.root = '/data/store/'")
		data, err := sdk.Contributed[sdk.DeviceData](t.Context(), device.Host(), sdk.FactoryReset)
		if err != nil || data.Validate() != nil {
			t.Fatal(err, data.Validate())
		}
		return slices.Contains(data.Paths, path)
	}
	if !declares("/data/store/io.containerd.*") || declares("/etc/ssh/ssh_host_*") {
		t.Error("want the store that the board has moved, and not keys that nothing would make again")
	}
	if device.WriteFile(persistentPathsFile, "/var\n/etc/ssh\n"); !declares("/etc/ssh/ssh_host_*") {
		t.Error("the host keys would stay")
	}
	if _, err := device.TryDescribe("data_folders = ['/var']"); err == nil {
		t.Error("all of /var was accepted")
	}
}

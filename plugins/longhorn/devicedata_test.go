package longhorn

import (
	"slices"
	"testing"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon/addontest"
)

func TestAFactoryResetIsToldOfEachDisksReplicasAndNoMore(t *testing.T) {
	device := addontest.Start(t, New(), `disks = [{path = "/mnt/a"}, {path = "/mnt/b"}]`)
	data, err := sdk.Contributed[sdk.DeviceData](t.Context(), device.Host(), sdk.FactoryReset)
	if err != nil || data.Validate() != nil {
		t.Fatal(err, data.Validate())
	}
	for path, want := range map[string]bool{
		homeDir: true, "/mnt/a/replicas": true, "/mnt/b/replicas": true, "/mnt/b/backing-images": true, "/mnt/a": false,
	} {
		if slices.Contains(data.Paths, path) != want {
			t.Errorf("%s: want erased to be %t", path, want)
		}
	}
}

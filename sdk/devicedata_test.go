package sdk_test

import (
	"testing"

	"keelson.dev/keelson/sdk"
)

func TestDeviceDataMayNameOnlyFoldersOfItsOwn(t *testing.T) {
	for path, allowed := range map[string]bool{
		"/var/lib/acme": true, "/data": true, "/mnt/disk/acme-*": true, "/var/log/*": true,
		"": false, "acme": false, "/": false, "/*": false, "/var": false, "/var/lib/*": false, "/var/lib/acme/..": false,
		"/usr/share/acme": false, "/etc/*": false, "/boot/efi": false, sdk.StateDir: false, "/var/lib/acme/[": false,
	} {
		if err := (sdk.DeviceData{Paths: []string{path}}).Contribution().Validate(); (err == nil) != allowed {
			t.Errorf("%q: want allowed to be %t, got %v", path, allowed, err)
		}
	}
}

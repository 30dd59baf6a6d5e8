package daemon

import (
	"os"

	"keelson.dev/keelson/host/config"
)

// hideDeviceConfig keeps local users from a site's passwords, whatever mode their files were saved with.
func (d *daemon) hideDeviceConfig() {
	dir := d.path(config.DeviceDir)
	if info, err := os.Stat(dir); err == nil && info.Mode().Perm()&0o077 != 0 {
		if err := os.Chmod(dir, 0o700); err != nil {
			d.Log.Warn("local users may be able to read this device's config", "cause", err)
		}
	}
}

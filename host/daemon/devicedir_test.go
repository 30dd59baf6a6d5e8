package daemon_test

import (
	"os"
	"testing"

	"keelson.dev/keelson/host/config"
)

func TestLocalUsersCannotReadTheDevicesConfig(t *testing.T) {
	d := newDevice(t, nil, "")
	d.write(config.DeviceDir+"/site.toml", "log.level = 'info'\n")
	for _, takeUp := range []func(){d.boot, func() { d.expect("reload", 0) }} {
		d.must(os.Chmod(d.path(config.DeviceDir), 0o755))
		takeUp()
		d.expect("wait", 0)
		info, err := os.Stat(d.path(config.DeviceDir))
		if d.must(err); info.Mode().Perm() != 0o700 {
			t.Errorf("the folder has the mode %v", info.Mode())
		}
	}
}

package k3s

import (
	"testing"

	"keelson.dev/keelson/plugins/internal/luks"
	"keelson.dev/keelson/plugins/internal/luks/lukstest"
)

func TestAFactoryResetDestroysThePartitionsKey(t *testing.T) {
	n := withData(t, "")
	n.Programs.Handle("cryptsetup", lukstest.Cryptsetup(t, n.Device))
	lukstest.Encrypt(t, n.Device, lukstest.Key)
	n.WriteFile(luks.MountPoint+"/machine-id", "0123\n")
	n.mount()
	n.WriteFile("/proc/self/mountinfo", n.ReadFile("/proc/self/mountinfo")+lukstest.Mount)
	n.Run("reset", "--yes", "--factory")
	n.reboot("")
	n.Apply(membershipName)
	header, err := luks.At(n.Host(), "sdzz4").Header(t.Context())
	must(t, err)
	if lukstest.Opens(t, n.Device, lukstest.Partition, lukstest.Key) || !header.IsDestroyed() ||
		header.Tokens["0"].Files["machine-id"] != "0123\n" {
		t.Errorf("the key still opens it, or the next boot is not told to format it: %+v", header)
	}
}

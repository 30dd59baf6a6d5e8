package daemon_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/config/media"
	"keelson.dev/keelson/host/hosttest/testenv"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

func (d *device) run(command ...string) string {
	d.Helper()
	out, err := exec.CommandContext(d.Context(), command[0], command[1:]...).CombinedOutput()
	if err != nil {
		d.Fatalf("%q: %v: %s", command, err, out)
	}
	return strings.TrimSpace(string(out))
}

// plugIn makes a real filesystem on a loop device the only block device under the root.
func (d *device) plugIn(label, dropIn string) {
	files, image := d.TempDir(), filepath.Join(d.TempDir(), "stick")
	d.must(os.WriteFile(filepath.Join(files, "a.toml"), []byte(dropIn), 0o644))
	d.run("mkfs.ext4", "-q", "-L", label, "-d", files, image, "4M")
	loop := d.run("losetup", "--find", "--show", "--read-only", image)
	//nolint:noctx // the test's context has ended
	d.Cleanup(func() { d.must(exec.Command("losetup", "--detach", loop).Run()) })
	d.must(os.MkdirAll(d.path("/dev"), 0o755))
	d.must(os.Symlink(loop, d.path(loop)))
	d.write("/proc/partitions", "major minor  #blocks  name\n\n7 0 4096 "+filepath.Base(loop)+"\n")
}

// trustAKey puts a key in the device's image, and returns what signs with it.
func (d *device) trustAKey() (sign func(string) string) {
	private, public, err := artifact.NewKey()
	d.must(err)
	d.write(upgrade.KeysDir+"/release.pub", string(public))
	d.write("/release.key", string(private))
	key, err := artifact.ReadPrivateKey(d.path("/release.key"))
	d.must(err)
	return func(text string) string {
		signed, err := media.File{Content: []byte(text)}.Sign(key)
		d.must(err)
		return string(signed)
	}
}

func TestADropInIsTakenFromALabelledVolume(t *testing.T) {
	testenv.Root(t)
	d := newDevice(t, nil, "node.drop_in_label = 'KEELSON'\n")
	taken := d.path(config.DeviceDir + "/site.toml")
	wantTaken := func(want string) {
		t.Helper()
		if got, _ := os.ReadFile(taken); string(got) != want {
			t.Fatalf("the drop-in is %q, want %q", got, want)
		}
	}
	bootUntilReady := func() {
		d.boot()
		// The host says so once it has kept the config as a good one.
		d.eventually("the device is ready", func() bool {
			return strings.Count(d.log.String(), "the device is ready") >= d.boots
		})
	}
	sign := d.trustAKey()
	first, second := sign("node.name = 'first'"), sign("node.name = 'second'")

	d.plugIn("keelson", first)
	bootUntilReady()
	d.expect("config show", 0, "first")
	if info, err := os.Stat(taken); err != nil || info.Mode().Perm() != 0o600 {
		t.Fatalf("got %v, %v", info, err)
	}

	// One that was set aside does not come back from a stick that stayed in.
	d.must(os.Remove(taken))
	bootUntilReady()
	wantTaken("")
	d.plugIn("KEELSON", strings.ReplaceAll(first, "\n", "\r\n"))
	bootUntilReady()
	wantTaken("")
	d.plugIn("HOLIDAY", second)
	bootUntilReady()
	wantTaken("")
	d.plugIn("KEELSON", "node.name = 'unsigned'")
	d.eventuallySays("status", "a.toml on /dev/loop", "is not signed")
	d.plugIn("KEELSON", second+"log.level = 'debug'")
	d.eventuallySays("status", "was changed after it was signed")
	d.plugIn("KEELSON", sign("node.nmae = 'typo'"))
	d.eventuallySays("status", "a.toml on /dev/loop", "is refused", `did you mean "name"`)
	wantTaken("")

	d.plugIn("KEELSON", second)
	d.eventuallySays("config show", "second")

	// A device that works under its drop-in takes no other.
	bootUntilReady()
	d.plugIn("KEELSON", sign("node.name = 'third'"))
	bootUntilReady()
	wantTaken(second)
}

package node

import (
	"errors"
	"os"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/plugintest"
)

// newSmallDisk gives the device 80 MiB in memory as its /var, and returns a function that remounts it.
func newSmallDisk(t *testing.T, config string) (*plugintest.Device, func(flags uintptr)) {
	device := newDevice(t)
	dir := device.Path("/var")
	must(t, os.Mkdir(dir, 0o755))
	if err := unix.Mount("tmpfs", dir, "tmpfs", 0, "size=80m"); errors.Is(err, unix.EPERM) {
		t.Skip("mounting needs root; the Field scenarios cover this too")
	} else {
		must(t, err)
	}
	t.Cleanup(func() { must(t, unix.Unmount(dir, unix.MNT_DETACH)) })
	device.Describe("disk_reserve = '4MiB'\n" + config)
	return device, func(flags uintptr) { must(t, unix.Mount("", dir, "", unix.MS_REMOUNT|flags, "")) }
}

func TestTheReserveIsGivenUpOnlyAtABootOnAFullDisk(t *testing.T) {
	device, _ := newSmallDisk(t, "")
	wantReserve := func(size int64, warning bool) {
		t.Helper()
		device.Converge(diskName)
		var stat unix.Stat_t
		must(t, unix.Stat(device.Path(reserveFile), &stat))
		warned := strings.Contains(strings.Join(device.Check(diskName).Warnings, ""), "is full")
		if stat.Blocks*512 != size || warned != warning {
			t.Fatalf("the reserve has %d bytes, want %d; warned: %t", stat.Blocks*512, size, warned)
		}
	}
	wantReserve(4<<20, false)
	device.WriteFile("/var/filler", strings.Repeat("x", 20<<20))
	wantReserve(4<<20, true)
	must(t, os.RemoveAll(device.Path(sdk.RunDir)))
	wantReserve(0, true)
	must(t, os.Remove(device.Path("/var/filler")))
	if status := device.Check(diskName); !status.Drifted {
		t.Fatalf("with room again: %+v", status)
	}
	wantReserve(4<<20, false)
}

func TestADiskThatTurnsReadOnlyIsNamedAndRebootedForOnce(t *testing.T) {
	device, remount := newSmallDisk(t, "reboot_when_read_only = '1ns'")
	device.Converge(diskName)
	remount(unix.MS_RDONLY)
	device.Check(diskName)
	time.Sleep(time.Millisecond)
	if status := device.Check(diskName); !status.Drifted {
		t.Fatalf("got %+v", status)
	}
	device.Apply(diskName)
	wantText(t, strings.Join(device.Writes(), ""), "/var/lib/keelson stopped taking writes")

	must(t, os.RemoveAll(device.Path(sdk.RunDir)))
	for range 2 {
		device.Apply(diskName)
		wantWaiting(t, device.Check(diskName), "/var/lib/keelson to take writes (read-only file system)")
	}
	if writes := device.Writes(); len(writes) > 0 {
		t.Fatalf("the next boot did %q", writes)
	}
	remount(0)
	device.Converge(diskName)
}

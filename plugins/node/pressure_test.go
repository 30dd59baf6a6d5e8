package node

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/sdk"
)

func wantDrift(t *testing.T, status sdk.Status, part string) {
	t.Helper()
	if !status.Drifted {
		t.Fatalf("want drift with %q, got %+v", part, status)
	}
	wantText(t, status.Message, part)
}

func TestAFullDiskIsNamedAndBlocksNothing(t *testing.T) {
	device, _ := newSmallDisk(t, "")
	device.Converge(spaceName)
	device.WriteFile("/var/filler", strings.Repeat("x", 20<<20))
	wantDrift(t, device.Check(spaceName), "the disk that holds /var is full")
	device.Converge(diskName)
	must(t, os.Remove(device.Path("/var/filler")))
	device.Converge(spaceName)
}

func TestADiskWithoutInodesIsNamed(t *testing.T) {
	device, _ := newSmallDisk(t, "")
	must(t, unix.Mount("", device.Path("/var"), "", unix.MS_REMOUNT, "nr_inodes=400"))
	device.Converge(diskName)
	device.Converge(spaceName)
	// A few are always free, as programs delete their temporary files.
	for i := range 390 {
		must(t, os.WriteFile(device.Path(fmt.Sprint("/var/", i)), nil, 0o600))
	}
	wantDrift(t, device.Check(spaceName), "/var/lib/keelson has no inodes left")
}

func TestTheKubeletsPressureIsNamed(t *testing.T) {
	under := func(condition, bootID string) sdk.Status {
		node := sdk.Object{}
		node.Set(bootID, "status", "nodeInfo", "bootID")
		node.Set([]any{sdk.Object{"type": condition, "status": "True"}}, "status", "conditions")
		return pressureOn(node, sdk.NodeFacts{BootID: "now"})
	}
	wantDrift(t, under("DiskPressure", "now"), "short of space or inodes")
	wantDrift(t, under("PIDPressure", "now"), "too many processes")
	wantText(t, under("MemoryPressure", "now").Warnings[0], "short of memory")
	if status := under("DiskPressure", "the last boot"); !status.Ready {
		t.Errorf("got %+v", status)
	}
}

func TestPressureFailsNoTrial(t *testing.T) {
	device, _ := newSmallDisk(t, "")
	pressure := sdk.Drifted("DiskPressure")
	for onTrial, want := range map[string]bool{"true": true, "false": false} {
		device.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, onTrial)
		status, err := warnIfOnTrial(t.Context(), device.Host(), pressure)
		must(t, err)
		if status.Ready != want || !strings.Contains(fmt.Sprint(status.Message, status.Warnings), "DiskPressure") {
			t.Errorf("on trial is %s: got %+v", onTrial, status)
		}
	}
}

package disks

import (
	"os"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/plugins/internal/datadisk"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/plugintest"
)

const (
	size    = 40 * mib
	anyDisk = "[data.bulk]\n"
)

// withDisk returns a box whose data disk "bulk" is sdzb.
func withDisk(t *testing.T) *box {
	b := newBox(t)
	b.plug("sdzb", size)
	b.Describe(anyDisk)
	b.wantMounted("bulk", "sdzb")
	return b
}

func TestABlankDiskIsFormattedOnceAndFoundUnderAnotherName(t *testing.T) {
	b := withDisk(t)
	b.Writes()
	if b.Apply("disk-bulk"); len(b.Writes()) > 0 {
		t.Error("a second Apply changed something")
	}
	b.run("sdzb", "e2fsck", "-fn")
	made := b.uuid("sdzb")
	b.plugBack("sdzc", b.unplug("sdzb"))
	b.plug("sdza", 2*size)
	defer b.untouched("sdza")()
	for range 2 {
		b.reboot()
		b.wantMounted("bulk", "sdzc")
		b.loseRecords() // as with a new system disk
	}
	b.wantMounted("bulk", "sdzc") // as in a factory reset, while it is mounted
	if b.uuid("sdzc") != made {
		t.Error("it was formatted again")
	}
}

func TestADiskWithAnythingOnItIsLeftAlone(t *testing.T) {
	const luks = "LUKS\xba\xbe\x00\x01aes"
	for want, fill := range map[string]func(*box){
		`ext4 "photos"`: func(b *box) { b.run("sdzb", "mkfs.ext4", "-L", "photos") },
		"swap":          func(b *box) { b.run("sdzb", "mkswap") },
		"crypto_LUKS":   func(b *box) { b.scribble("sdzb", 0, luks) },
		"dos":           func(b *box) { b.scribble("sdzb", 510, "\x55\xaa") },
		"linux_raid_member": func(b *box) {
			b.scribble("sdzb", size-64<<10, "\xfc\x4e\x2b\xa9\x00\x00\x00\x00\x5a")
		},
		"data of an unknown kind":       func(b *box) { b.scribble("sdzb", 0, "x") },
		"data of an unknown kind on":    func(b *box) { b.scribble("sdzb", size-1, "x") },
		"data of an unknown kind on it": func(b *box) { b.scribble("sdzb", size/2, "x") },
	} {
		t.Run(want, func(t *testing.T) {
			b := newBox(t)
			b.plug("sdzb", size)
			fill(b)
			defer b.untouched("sdzb")()
			b.Describe(anyDisk + `path = "/dev/sdzb"`)
			addontest.WantWait(t, b.settle("bulk"), "/dev/sdzb (41.9MB ssd Acme) has "+want)
			if !b.isLocked(b.Path(datadisk.MountPoint("bulk"))) {
				t.Error("the mount point is not locked")
			}
		})
	}
}

func TestBlankDisksThatAreNeverTaken(t *testing.T) {
	b := newBox(t)
	b.plug("sdza", size, "sdza1/partition=1", "sdza1/dev=8:1", "sdza1/size=100", "sdza1/start=1", "sdza1/ro=0")
	b.link("/sys/dev/block/8:1", "../../block/sdza/sdza1")
	b.WriteFile(mountsFile, "1 0 8:1 / / ro - squashfs /dev/sdza1 ro\n")
	b.plug("sdzb", size)
	b.plug("md900", size, "md/level=raid1")
	b.link("/sys/block/sdzb/holders/md900", b.Path("/sys/block/md900"))
	b.link("/sys/block/md900/slaves/sdzb", b.Path("/sys/block/sdzb"))
	b.plug("sdzc", size, "ro=1")
	b.plug("nvme91n1", size, "device/transport=tcp")
	for disk, address := range map[string]string{"sdzd": "3:0:0:1", "sdze": "4:0:0:0"} {
		b.plug(disk, size)
		b.must(os.RemoveAll(b.Path("/sys/block/" + disk + "/device")))
		b.link("/sys/block/"+disk+"/device", "../../"+address)
	}
	b.WriteFile("/sys/class/iscsi_host/host3/netdev", "")
	b.link("/sys/bus/scsi/devices/4:0:0:0", "../../../devices/pci0000:00/usb1/1-1/host4/4:0:0:0")
	b.WriteFile("/sys/devices/pci0000:00/usb1/1-1/host4/4:0:0:0/type", "0")
	for _, disk := range []string{"loop900", "zram900", "nbd900", "rbd900", "mmcblk900", "mmcblk900boot0"} {
		b.plug(disk, size)
	}
	b.Describe(anyDisk + `wipe = "/sys/devices/port-sdza"`)
	addontest.WantText(t, b.settle("bulk").Message,
		"/dev/sdza (41.9MB ssd Acme) is mounted at /;", "is held by md900", "is write-protected")
	if writes := b.Writes(); slices.ContainsFunc(writes, func(w string) bool { return strings.Contains(w, "/dev/") }) {
		t.Errorf("it did %q", writes)
	}
	b.Describe(anyDisk + `kind = "usb"`)
	b.wantMounted("bulk", "sdze")
}

func TestWhatATableMatches(t *testing.T) {
	host := plugintest.New(t, New()).Host()
	const gb = 1e9
	stick, card := device{Name: "sdzb", Size: gb, Transport: "usb"}, device{Name: "mmcblk1", Size: gb}
	fast, slow := device{Name: "nvme90n1", Size: gb}, device{Name: "sdzc", Size: 4 * gb, Rotates: true}
	for i, test := range []struct {
		wanted
		matches []device
	}{
		{wanted{}, []device{fast, slow}},
		{wanted{Kind: usb}, []device{stick}},
		{wanted{Kind: mmc}, []device{card}},
		{wanted{Kind: ssd}, []device{fast}},
		{wanted{Kind: hdd}, []device{slow}},
		{wanted{MinSize: 2 * gb}, []device{slow}},
		{wanted{MaxSize: gb}, []device{fast}},
	} {
		for _, d := range []device{stick, card, fast, slow} {
			want := slices.ContainsFunc(test.matches, func(other device) bool { return other.Name == d.Name })
			if test.wanted.matches(host, d) != want {
				t.Errorf("%d: a %s matches %s: %t", i, test.wanted, d, !want)
			}
		}
	}
}

func TestANameThatTakesAnyDiskLeavesAnotherItsOnlyFit(t *testing.T) {
	b := newBox(t)
	b.plug("nvme90n1", 2*size, "device/transport=pcie")
	b.plug("sdzb", size, "queue/rotational=1")
	b.Describe("[data.any]\n[data.fast]\nkind = 'nvme'")
	b.wantMounted("any", "sdzb")
	b.wantMounted("fast", "nvme90n1")
}

func TestAFormatThatWasCutOffIsFinished(t *testing.T) {
	for name, cut := range map[string]func(*box){
		"after the wipe": func(b *box) { b.cutAfter = "wipefs" },
		"after mkfs":     func(b *box) { b.cutAfter = "mkfs.ext4" },
		"in mkfs":        func(b *box) { b.cutAfter = "mkfs.ext4" },
		"before the wipe": func(b *box) {
			b.Fail("Programs.Run", os.ErrClosed)
		},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBox(t)
			b.plug("sdzb", size)
			b.run("sdzb", "mkfs.ext4")
			b.Describe(anyDisk + `wipe = "/sys/devices/port-sdzb"`)
			cut(b)
			addontest.WantError(t, b.TryApply("disk-bulk"), "format /dev/sdzb")
			b.Fail("Programs.Run", nil)
			if name == "in mkfs" { // which writes the superblock last
				b.scribble("sdzb", 1024, strings.Repeat("\x00", 1024))
			}
			b.plugBack("sdzc", b.unplug("sdzb")) // where wipe no longer names it
			b.wantMounted("bulk", "sdzc")
			b.run("sdzc", "e2fsck", "-fn")
		})
	}
}

func TestADiskThatSomeoneFormattedAfterTheCutIsTheirs(t *testing.T) {
	b := newBox(t)
	b.plug("sdzb", size)
	b.Describe(anyDisk)
	b.cutAfter = "wipefs"
	addontest.WantError(t, b.TryApply("disk-bulk"), "the power failed")
	b.run("sdzb", "mkswap")
	defer b.untouched("sdzb")()
	addontest.WantWait(t, b.settle("bulk"), "has swap on it")
}

func TestWipeErasesWhatWasSeenAndOnlyOnce(t *testing.T) {
	b := newBox(t)
	b.plug("sdzb", size)
	b.run("sdzb", "mkfs.ext4")
	b.Describe(anyDisk)
	b.Describe(anyDisk + b.offered(b.settle("bulk").Message))
	b.run("sdzb", "mkswap")
	status := b.settle("bulk")
	addontest.WantWait(t, status, "has swap on it")

	b.Describe(anyDisk + b.offered(status.Message))
	b.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "true")
	unchanged := b.untouched("sdzb")
	addontest.WantReady(t, b.settle("bulk"), "not wiped until this release is committed")
	unchanged()
	b.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "false")
	b.wantMounted("bulk", "sdzb")

	made := b.uuid("sdzb")
	b.reboot()
	if b.wantMounted("bulk", "sdzb"); b.uuid("sdzb") != made {
		t.Error("it was wiped again")
	}
}

func TestAPathThatStaysInTheConfigWipesNothingMore(t *testing.T) {
	const wipe = `wipe = "/sys/devices/port-sdzb"`
	b := withDisk(t)
	b.Describe(anyDisk + wipe)
	b.wantMounted("bulk", "sdzb")

	b.reboot()
	b.Describe("[data.renamed]\n" + wipe)
	unchanged := b.untouched("sdzb")
	addontest.WantWait(t, b.settle("renamed"), `has ext4 "keelson:bulk"`)
	unchanged()

	b.Describe(anyDisk + wipe)
	b.run("sdzb", "mkswap") // another disk in the same bay
	defer b.untouched("sdzb")()
	addontest.WantWait(t, b.settle("bulk"), "which is missing")
}

func TestAMissingDiskIsNamedAndReplacedOnlyWhenAsked(t *testing.T) {
	b := withDisk(t)
	shelf := b.unplug("sdzb")
	b.plug("sdzc", size)
	unchanged := b.untouched("sdzc")
	status := b.settle("bulk")
	addontest.WantWait(t, status, "the data disk bulk (41.9MB ssd Acme), which is missing")
	if unchanged(); strings.Contains(b.ReadFile(mountsFile), "bulk") {
		t.Error("it is still mounted")
	}
	b.plugBack("sdzd", shelf)
	b.wantMounted("bulk", "sdzd")

	b.unplug("sdzd")
	b.Describe(anyDisk + b.offered(status.Message))
	b.wantMounted("bulk", "sdzc")
	b.unplug("sdzc")
	b.plug("sdze", size)
	addontest.WantWait(t, b.settle("bulk"), "which is missing")
}

func TestAClonedDiskIsNotGuessedAt(t *testing.T) {
	b := withDisk(t)
	b.reboot()
	b.plug("sdzc", size)
	b.WriteFile("/dev/sdzc", b.ReadFile("/dev/sdzb"))
	addontest.WantWait(t, b.settle("bulk"), "each is marked as the data disk bulk")
}

func TestAFailingDiskIsNamed(t *testing.T) {
	b := withDisk(t)
	if got := b.Check("disk-bulk").RecheckIn; got != healthEvery {
		t.Errorf("it asks to look again in %s", got)
	}
	b.WriteFile("/sys/fs/ext4/sdzb/errors_count", "3\n")
	addontest.WantReady(t, b.settle("bulk"), "the data disk bulk (/dev/sdzb, 41.9MB ssd Acme) may be failing")
	b.WriteFile(mountsFile, strings.Replace(b.ReadFile(mountsFile), "/dev/sdzb rw", "/dev/sdzb rw,emergency_ro", 1))
	addontest.WantWait(t, b.settle("bulk"), "has failed and takes no writes")

	b.reboot()
	b.run("sdzb", "debugfs", "-w", "-R", "clri <2>")
	b.run("sdzb", "debugfs", "-w", "-R", "ssv state 2")
	err := b.TryApply("disk-bulk")
	addontest.WantError(t, err, `its filesystem is damaged: run "e2fsck /dev/sdzb"`)
	b.Describe(anyDisk + b.offered(err.Error()))
	b.wantMounted("bulk", "sdzb")
}

func TestADiskOutlastsItsTableUntilItIsWiped(t *testing.T) {
	b := withDisk(t)
	b.reboot()
	b.Describe("[data.next]")
	b.Converge("disks-former")
	addontest.WantText(t, b.ReadFile(mountsFile), datadisk.MountPoint("bulk"))
	b.Describe("[data.next]\n" + b.offered(b.settle("next").Message))
	b.wantMounted("next", "sdzb")
	if b.Converge("disks-former"); strings.Contains(b.ReadFile(mountsFile), "bulk") {
		t.Error("it is mounted under both names")
	}
}

func TestDisksAreHandedOnAndErasedByAFactoryReset(t *testing.T) {
	device := plugintest.Start(t, New(), "[data.a]\n[data.b]\nuse = 'longhorn'\n[data.c]\nuse = 'none'")
	for use, want := range map[datadisk.Use]string{datadisk.LocalStorage: "a", datadisk.Longhorn: "b"} {
		if got, err := use.Disks(t.Context(), device.Host()); err != nil || !slices.Equal(got, []string{want}) {
			t.Errorf("%s gets %q: %v", use, got, err)
		}
	}
	data, err := sdk.Contributed[sdk.DeviceData](t.Context(), device.Host(), sdk.FactoryReset)
	if err != nil || data.Validate() != nil || !slices.Contains(data.Paths, "/var/lib/disks/c") {
		t.Errorf("a factory reset erases %q: %v", data.Paths, err)
	}
	device.Describe("")
	if has, err := datadisk.HasMounter(t.Context(), device.Host()); !has {
		t.Errorf("with an empty table, a factory reset would be refused: %v", err)
	}
}

func TestMistakesAreRefused(t *testing.T) {
	device := plugintest.New(t, New())
	for table, reason := range map[string]string{
		"[data.'../x']":                                              "a disk's name is",
		anyDisk + "path = '/dev/sdzb1'":                              "must name one whole disk",
		anyDisk + "path = '/dev/disk/by-id/ata-x-part1'":             "must name one whole disk",
		anyDisk + "path = 'sdzb'":                                    "must name one whole disk",
		anyDisk + "wipe = '/dev/sdzb'":                               "can be another disk's in the next boot",
		anyDisk + "wipe = 'true'":                                    "must be an ID",
		anyDisk + "kind = 'sata'":                                    "nvme",
		anyDisk + "min_size = '2TB'\nmax_size = '1TB'":               "must be at least min_size",
		anyDisk + "path = '/dev/sdzb'\n[data.x]\npath = '/dev/sdzb'": "is also the path of the disk bulk",
	} {
		addontest.WantRefusal(t, device, table, reason)
	}
}

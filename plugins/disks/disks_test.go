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

// withDisk returns a box whose data disk "bulk" is sdb.
func withDisk(t *testing.T) *box {
	b := newBox(t)
	b.plug("sdb", size)
	b.Describe(anyDisk)
	b.wantMounted("bulk", "sdb")
	return b
}

func TestABlankDiskIsFormattedOnceAndFoundUnderAnotherName(t *testing.T) {
	b := withDisk(t)
	b.Writes()
	if b.Apply("disk-bulk"); len(b.Writes()) > 0 {
		t.Error("a second Apply changed something")
	}
	b.run("sdb", "e2fsck", "-fn")
	made := b.uuid("sdb")
	b.plugBack("sdc", b.unplug("sdb"))
	b.plug("sda", 2*size)
	defer b.untouched("sda")()
	for range 2 {
		b.reboot()
		b.wantMounted("bulk", "sdc")
		b.loseRecords() // as with a new system disk
	}
	b.wantMounted("bulk", "sdc") // as in a factory reset, while it is mounted
	if b.uuid("sdc") != made {
		t.Error("it was formatted again")
	}
}

func TestADiskWithAnythingOnItIsLeftAlone(t *testing.T) {
	const luks = "LUKS\xba\xbe\x00\x01aes"
	for want, fill := range map[string]func(*box){
		`ext4 "photos"`: func(b *box) { b.run("sdb", "mkfs.ext4", "-L", "photos") },
		"swap":          func(b *box) { b.run("sdb", "mkswap") },
		"crypto_LUKS":   func(b *box) { b.scribble("sdb", 0, luks) },
		"dos":           func(b *box) { b.scribble("sdb", 510, "\x55\xaa") },
		"linux_raid_member": func(b *box) {
			b.scribble("sdb", size-64<<10, "\xfc\x4e\x2b\xa9\x00\x00\x00\x00\x5a")
		},
		"data of an unknown kind":       func(b *box) { b.scribble("sdb", 0, "x") },
		"data of an unknown kind on":    func(b *box) { b.scribble("sdb", size-1, "x") },
		"data of an unknown kind on it": func(b *box) { b.scribble("sdb", size/2, "x") },
	} {
		t.Run(want, func(t *testing.T) {
			b := newBox(t)
			b.plug("sdb", size)
			fill(b)
			defer b.untouched("sdb")()
			b.Describe(anyDisk + `path = "/dev/sdb"`)
			addontest.WantWait(t, b.settle("bulk"), "/dev/sdb (41.9MB ssd Acme) has "+want)
			if !b.isLocked(b.Path(datadisk.MountPoint("bulk"))) {
				t.Error("the mount point is not locked")
			}
		})
	}
}

func TestBlankDisksThatAreNeverTaken(t *testing.T) {
	b := newBox(t)
	b.plug("sda", size, "sda1/partition=1", "sda1/dev=8:1", "sda1/size=100", "sda1/start=1")
	b.link("/sys/dev/block/8:1", "../../block/sda/sda1")
	b.WriteFile(mountsFile, "1 0 8:1 / / ro - squashfs /dev/sda1 ro\n")
	b.plug("sdb", size)
	b.plug("md0", size, "md/level=raid1")
	b.link("/sys/block/sdb/holders/md0", b.Path("/sys/block/md0"))
	b.link("/sys/block/md0/slaves/sdb", b.Path("/sys/block/sdb"))
	b.plug("sdc", size, "ro=1")
	b.plug("nvme1n1", size, "device/transport=tcp")
	for _, disk := range []string{"loop0", "zram0", "nbd0", "rbd0", "mmcblk0", "mmcblk0boot0"} {
		b.plug(disk, size)
	}
	b.Describe(anyDisk + `wipe = "/sys/devices/port-sda"`)
	addontest.WantText(t, b.settle("bulk").Message,
		"/dev/sda (41.9MB ssd Acme) is mounted at /;", "is held by md0", "is write-protected")
	if writes := b.Writes(); slices.ContainsFunc(writes, func(w string) bool { return strings.Contains(w, "/dev/") }) {
		t.Errorf("it did %q", writes)
	}
}

func TestWhatATableMatches(t *testing.T) {
	host := plugintest.New(t, New()).Host()
	const gb = 1e9
	stick, card := device{Name: "sdb", Size: gb, Transport: "usb"}, device{Name: "mmcblk1", Size: gb}
	fast, slow := device{Name: "nvme0n1", Size: gb}, device{Name: "sdc", Size: 4 * gb, Rotates: true}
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
	if !(device{Name: "sdd", Transport: "iscsi"}).isRemote(host) {
		t.Error("an attached volume counts as a drive")
	}
}

func TestANameThatTakesAnyDiskLeavesAnotherItsOnlyFit(t *testing.T) {
	b := newBox(t)
	b.plug("nvme0n1", 2*size, "device/transport=pcie")
	b.plug("sdb", size, "queue/rotational=1")
	b.Describe("[data.any]\n[data.fast]\nkind = 'nvme'")
	b.wantMounted("any", "sdb")
	b.wantMounted("fast", "nvme0n1")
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
			b.plug("sdb", size)
			b.run("sdb", "mkfs.ext4")
			b.Describe(anyDisk + `wipe = "/sys/devices/port-sdb"`)
			cut(b)
			addontest.WantError(t, b.TryApply("disk-bulk"), "format /dev/sdb")
			b.Fail("Programs.Run", nil)
			if name == "in mkfs" { // which writes the superblock last
				b.scribble("sdb", 1024, strings.Repeat("\x00", 1024))
			}
			b.plugBack("sdc", b.unplug("sdb")) // where wipe no longer names it
			b.wantMounted("bulk", "sdc")
			b.run("sdc", "e2fsck", "-fn")
		})
	}
}

func TestADiskThatSomeoneFormattedAfterTheCutIsTheirs(t *testing.T) {
	b := newBox(t)
	b.plug("sdb", size)
	b.Describe(anyDisk)
	b.cutAfter = "wipefs"
	addontest.WantError(t, b.TryApply("disk-bulk"), "the power failed")
	b.run("sdb", "mkswap")
	defer b.untouched("sdb")()
	addontest.WantWait(t, b.settle("bulk"), "has swap on it")
}

func TestWipeErasesWhatWasSeenAndOnlyOnce(t *testing.T) {
	b := newBox(t)
	b.plug("sdb", size)
	b.run("sdb", "mkfs.ext4")
	b.Describe(anyDisk)
	b.Describe(anyDisk + b.offered(b.settle("bulk").Message))
	b.run("sdb", "mkswap")
	status := b.settle("bulk")
	addontest.WantWait(t, status, "has swap on it")

	b.Describe(anyDisk + b.offered(status.Message))
	b.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "true")
	unchanged := b.untouched("sdb")
	addontest.WantReady(t, b.settle("bulk"), "not wiped until this release is committed")
	unchanged()
	b.Facts.SetOutput(sdk.Slot, sdk.OutputOnTrial, "false")
	b.wantMounted("bulk", "sdb")

	made := b.uuid("sdb")
	b.reboot()
	if b.wantMounted("bulk", "sdb"); b.uuid("sdb") != made {
		t.Error("it was wiped again")
	}
}

func TestAPathThatStaysInTheConfigWipesNothingMore(t *testing.T) {
	const wipe = `wipe = "/sys/devices/port-sdb"`
	b := withDisk(t)
	b.Describe(anyDisk + wipe)
	b.wantMounted("bulk", "sdb")

	b.reboot()
	b.Describe("[data.renamed]\n" + wipe)
	unchanged := b.untouched("sdb")
	addontest.WantWait(t, b.settle("renamed"), `has ext4 "keelson:bulk"`)
	unchanged()

	b.Describe(anyDisk + wipe)
	b.run("sdb", "mkswap") // another disk in the same bay
	defer b.untouched("sdb")()
	addontest.WantWait(t, b.settle("bulk"), "which is missing")
}

func TestAMissingDiskIsNamedAndReplacedOnlyWhenAsked(t *testing.T) {
	b := withDisk(t)
	shelf := b.unplug("sdb")
	b.plug("sdc", size)
	unchanged := b.untouched("sdc")
	status := b.settle("bulk")
	addontest.WantWait(t, status, "the data disk bulk (41.9MB ssd Acme), which is missing")
	if unchanged(); strings.Contains(b.ReadFile(mountsFile), "bulk") {
		t.Error("it is still mounted")
	}
	b.plugBack("sdd", shelf)
	b.wantMounted("bulk", "sdd")

	b.unplug("sdd")
	b.Describe(anyDisk + b.offered(status.Message))
	b.wantMounted("bulk", "sdc")
	b.unplug("sdc")
	b.plug("sde", size)
	addontest.WantWait(t, b.settle("bulk"), "which is missing")
}

func TestAClonedDiskIsNotGuessedAt(t *testing.T) {
	b := withDisk(t)
	b.reboot()
	b.plug("sdc", size)
	b.WriteFile("/dev/sdc", b.ReadFile("/dev/sdb"))
	addontest.WantWait(t, b.settle("bulk"), "each is marked as the data disk bulk")
}

func TestAFailingDiskIsNamed(t *testing.T) {
	b := withDisk(t)
	b.WriteFile("/sys/fs/ext4/sdb/errors_count", "3\n")
	addontest.WantReady(t, b.settle("bulk"), "the data disk bulk (/dev/sdb, 41.9MB ssd Acme) may be failing")
	b.WriteFile(mountsFile, strings.Replace(b.ReadFile(mountsFile), "/dev/sdb rw", "/dev/sdb rw,emergency_ro", 1))
	addontest.WantWait(t, b.settle("bulk"), "has failed and takes no writes")

	b.reboot()
	b.run("sdb", "debugfs", "-w", "-R", "clri <2>")
	b.run("sdb", "debugfs", "-w", "-R", "ssv state 2")
	err := b.TryApply("disk-bulk")
	addontest.WantError(t, err, `its filesystem is damaged: run "e2fsck /dev/sdb"`)
	b.Describe(anyDisk + b.offered(err.Error()))
	b.wantMounted("bulk", "sdb")
}

func TestADiskOutlastsItsTableUntilItIsWiped(t *testing.T) {
	b := withDisk(t)
	b.reboot()
	b.Describe("[data.next]")
	b.Converge("disks-former")
	addontest.WantText(t, b.ReadFile(mountsFile), datadisk.MountPoint("bulk"))
	b.Describe("[data.next]\n" + b.offered(b.settle("next").Message))
	b.wantMounted("next", "sdb")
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
}

func TestMistakesAreRefused(t *testing.T) {
	device := plugintest.New(t, New())
	for table, reason := range map[string]string{
		"[data.'../x']":                                            "a disk's name is",
		anyDisk + "path = '/dev/sdb1'":                             "must name one whole disk",
		anyDisk + "path = '/dev/disk/by-id/ata-x-part1'":           "must name one whole disk",
		anyDisk + "path = 'sdb'":                                   "must name one whole disk",
		anyDisk + "wipe = '/dev/sdb'":                              "can be another disk's in the next boot",
		anyDisk + "wipe = 'true'":                                  "must be an ID",
		anyDisk + "kind = 'sata'":                                  "nvme",
		anyDisk + "min_size = '2TB'\nmax_size = '1TB'":             "must be at least min_size",
		anyDisk + "path = '/dev/sdb'\n[data.x]\npath = '/dev/sdb'": "is also the path of the disk bulk",
	} {
		addontest.WantRefusal(t, device, table, reason)
	}
}

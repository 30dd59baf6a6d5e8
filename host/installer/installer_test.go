package installer

import (
	"bytes"
	"errors"
	"os"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/host/hosttest/testenv"
)

const (
	ext4       = `mkfs.ext4 -q "$1"`
	partitions = `echo ,,7 | sfdisk --quiet "$1"`
)

func TestABlankDiskIsInstalledOnce(t *testing.T) {
	r := newRig(t)
	disk := *r.plug("sda", 2*enough, "")
	r.wantInstalls("sda")
	if got := r.prepared["sda"]; got != "a's secret" || bytes.Contains(r.read(disk), []byte("secret")) {
		t.Errorf("the device was given %q, or a drop-in is outside its persistent partition", got)
	}
	if strings.Contains(r.console.String(), "secret") {
		t.Errorf("the console shows a drop-in:\n%s", &r.console)
	}
	if got := r.shell(disk, `partx --noheadings --raw --output NAME,SIZE --nr 3 "$1"`); got != "keelson-data 28M" {
		t.Errorf("the last partition is %s, and does not reach the disk's end", got)
	}
	r.plug("sdb", enough, "") // for data
	r.wantRefuses("already installed on sda")
}

func TestDevicesShareNoPartitionID(t *testing.T) {
	seen := map[string]bool{}
	for range 2 {
		r := newRig(t)
		disk := *r.plug("sda", enough, "")
		r.wantInstalls("sda")
		for id := range strings.FieldsSeq(r.shell(disk, `partx --noheadings --output UUID "$1"`)) {
			seen[id] = true
		}
	}
	if len(seen) != 6 {
		t.Errorf("six partitions have the IDs %v", seen)
	}
}

func TestADiskWithAnythingOnItIsLeftAlone(t *testing.T) {
	const scribble = `echo data | dd of="$1" conv=notrunc bs=1M seek=`
	for script, want := range map[string]string{
		ext4:                                    "has ext4 on it",
		partitions:                              "has partitions on it",
		`echo label: gpt | sfdisk --quiet "$1"`: "has gpt and PMBR on it",
		ext4 + `; wipefs --quiet --all "$1"`:    "data of an unknown kind",
		scribble + "8":                          "data of an unknown kind",
		scribble + "15":                         "data of an unknown kind",
		`truncate --size=512K "$1"`:             "cannot be read",
		`echo name=keelson-install | sfdisk -qX gpt "$1"`: "has partitions on it",
	} {
		r := newRig(t)
		r.plug("sda", enough, script)
		r.wantRefuses(want)
	}
}

func TestErasedFlashIsBlank(t *testing.T) {
	r := newRig(t)
	r.plug("mmcblk0", enough, `head -c 16M /dev/zero | tr '\0' '\377' >"$1"`)
	r.wantInstalls("mmcblk0")
}

func TestBlankDisksThatAreNotTaken(t *testing.T) {
	for want, spoil := range map[string]func(*Disk){
		"is smaller than":       func(d *Disk) { d.Size = enough - mib },
		"0.0 GB) is smaller":    func(d *Disk) { d.Size = SectorSize },
		"is write-protected":    func(d *Disk) { d.ReadOnly = true },
		"sectors of 4096 bytes": func(d *Disk) { d.SectorSize = 4096 },
		"removable or external": func(d *Disk) { d.External = true },
	} {
		r := newRig(t)
		disk := r.plug("sda", enough, "")
		if spoil(disk); !disk.External {
			r.toType = []string{"erase sda"}
		}
		r.wantRefuses(want)
	}
	newRig(t).wantRefuses("finds no disk")
}

func TestTheSmallestFlashDiskThatFitsIsTaken(t *testing.T) {
	r := newRig(t)
	r.plug("sda", enough, "").Rotational = true
	r.plug("sdb", enough+2*mib, "")
	r.plug("sdc", enough, ext4)
	r.plug("sdd", enough/2, "")
	r.plug("sde", enough+mib, "")
	r.plug("sdf", enough, "").External = true
	r.wantInstalls("sde")
}

func TestAPersonMayGiveUpADisk(t *testing.T) {
	r := newRig(t)
	r.plug("sda", enough, partitions)
	disk := *r.plug("sdb", enough, ext4)
	r.toType = []string{"", "y", "erase", "sdb", "erase sd", "erase sda sdb", "do not erase sdb"}
	r.wantRefuses("To DESTROY")
	r.toType = []string{" Erase  sdb\r"}
	r.wantInstalls("sdb")
	if got := r.shell(disk, `wipefs --noheadings --output TYPE "$1"`); strings.Contains(got, "ext4") {
		t.Errorf("the disk still has the signatures %q", got)
	}
	r.toType = []string{"erase sdb"} // which installs it again
	r.wantInstalls("sdb")
}

func TestADiskThatTakesAnothersNameIsNotErased(t *testing.T) {
	for when, script := range map[string]string{"To DESTROY": ext4, "is blank": ""} {
		r := newRig(t)
		r.plug("sda", enough, script)
		r.toType = []string{"erase sda"}
		r.onSay = func(line string) {
			if strings.Contains(line, when) {
				r.disks[0].Model = "another"
			}
		}
		r.wantRefuses("othing was written")
	}
}

func TestADiskThatReplacesItsLikeWhileTheStickIsCheckedIsLeftAlone(t *testing.T) {
	r := newRig(t)
	disk := *r.plug("sda", enough, "")
	var swapped []byte
	r.onSay = func(line string) {
		if strings.Contains(line, "Checking the stick") {
			r.shell(disk, ext4)
			swapped = r.read(disk)
		}
	}
	if err := r.boot(); err == nil || !bytes.Equal(r.read(disk), swapped) {
		t.Errorf("the disk was written (%v):\n%s", err, &r.console)
	}
}

func TestADiskThatComesLateIsTaken(t *testing.T) {
	r := newRig(t)
	r.toType = []string{""}
	r.onSay = func(line string) {
		if strings.Contains(line, "Waiting for") {
			r.plug("sda", enough, "")
		}
	}
	r.wantInstalls("sda")
}

// bootUntil ends a boot as the console shows a line.
func (r *rig) bootUntil(text string) {
	r.t.Helper()
	r.onSay = func(line string) {
		if strings.Contains(line, text) {
			panic(r)
		}
	}
	defer func() {
		if r.onSay = func(string) {}; recover() != r {
			r.t.Fatalf("the console never showed %q:\n%s", text, &r.console)
		}
	}()
	_ = r.boot()
}

func TestAnInstallationThatIsCutOffIsFinished(t *testing.T) {
	for _, step := range []string{"1 of 3", "2 of 3", "3 of 3", "Preparing"} {
		r := newRig(t)
		disk := *r.plug("sdb", enough+mib, ext4)
		r.toType = []string{"erase sdb"}
		r.bootUntil(step)
		if bootSector := r.payload["keelson-boot.img"].Data[:SectorSize]; bytes.HasPrefix(r.read(disk)[mib:], bootSector) {
			t.Errorf("a disk that was cut off at %q would boot", step)
		}
		r.plug("sda", enough, "") // which would otherwise come first
		r.wantInstalls("sdb")
	}
}

func TestATableThatIsCutOffIsWrittenAgain(t *testing.T) {
	const zero = `dd if=/dev/zero of="$1" conv=notrunc `
	const mbr, firstGPT, secondGPT = zero + "count=1;", zero + "seek=1 count=33;", zero + "bs=1M seek=15 count=1;"
	for _, tear := range []string{mbr, mbr + firstGPT, mbr + firstGPT + secondGPT} {
		r := newRig(t)
		disk := *r.plug("sda", enough, "")
		r.bootUntil("1 of 3")
		r.shell(disk, tear)
		r.wantInstalls("sda")
	}
}

func TestAnUnfinishedDiskThatWasPutToUseIsLeftAlone(t *testing.T) {
	for _, use := range []string{`echo start=4MiB,name=photos | sfdisk -qX gpt "$1"`, `mkswap --force "$1"`} {
		r := newRig(t)
		disk := *r.plug("sda", enough, "")
		r.bootUntil("2 of 3")
		if r.shell(disk, use); !bytes.HasPrefix(r.read(disk)[markOffset:], mark()) {
			t.Fatalf("%s has not left the mark in place", use)
		}
		r.wantRefuses("Nothing was written")
	}
}

func TestAnUnfinishedDiskIsTakenOnlyWhereABlankOneWouldBe(t *testing.T) {
	r := newRig(t)
	r.plug("sda", enough, "")
	r.bootUntil("2 of 3")
	r.disks[0].External = true
	r.wantRefuses("unfinished installation")
	r.disks[0].External = false
	r.plug("sdb", enough, `echo name=keelson-data | sfdisk -qX gpt "$1"`)
	r.wantRefuses("already installed on sdb")
	r.toType = []string{"erase sda"}
	r.wantInstalls("sda")
}

func TestADamagedStickWritesNothing(t *testing.T) {
	for _, file := range []string{"keelson-a.img", "sites/berlin/a.toml", PlanFile} {
		r := newRig(t)
		r.wantRefuses("finds no disk") // which writes the plan
		r.plug("sda", enough, "")
		data := r.payload[file].Data
		data[len(data)-6] ^= 1
		r.wantRefuses("the stick is damaged, so write it again or take another: " + file)
	}
}

func TestABadCopyNeverBoots(t *testing.T) {
	r := newRig(t)
	disk := *r.plug("sda", enough, "")
	r.onSay = func(line string) {
		if strings.Contains(line, "2 of 3") {
			r.payload["keelson-a.img"].Data[1000] ^= 1
		}
	}
	if err := r.boot(); err == nil || !strings.Contains(err.Error(), "keelson-a: read back what was written") {
		t.Errorf("got the error %v", err)
	}
	if r.has(disk, r.plan.Partitions[0]) || len(r.prepared) > 0 {
		t.Error("the installation went on")
	}
}

func TestADiskThatIsInUseIsNotWritten(t *testing.T) {
	testenv.Root(t)
	r := newRig(t)
	disk := r.plug("loop", enough, "")
	attached, err := run(t.Context(), "", "losetup", "--find", "--show", disk.Path)
	if err != nil {
		testenv.Skip(t, "needs a loop device: %v", err)
	}
	disk.Path = strings.TrimSpace(string(attached))
	held, err := os.OpenFile(disk.Path, os.O_RDONLY|os.O_EXCL, 0)
	r.shell(*disk, `losetup --detach "$1"`) // once it is closed
	must(t, err)
	defer func() { _ = held.Close() }()
	if changed, err := r.changes(); len(changed) > 0 || !errors.Is(err, unix.EBUSY) {
		t.Errorf("it changed %v, with the error %v", changed, err)
	}
}

func TestOnlyADeviceWithOneRowIsInstalled(t *testing.T) {
	r := newRig(t)
	r.plug("sda", enough, "")
	r.identity = Identity{Serials: []string{"SN11", "SN"}, MACs: []string{"02:00:00:00:00:09"}}
	r.wantRefuses("no drop-in for this device (serial number: SN11, SN; MAC address: 02:00:00:00:00:09)")
	r.identity = Identity{}
	r.wantRefuses("(serial number: none; MAC address: none)")
	r.identity = Identity{Serials: []string{"SN1"}, MACs: []string{"02:00:00:00:00:09", "02:00:00:00:00:02"}}
	r.wantRefuses("both berlin/a by SN1 and berlin/b by 02:00:00:00:00:02")
	r.identity.Serials = nil
	if r.wantInstalls("sda"); r.prepared["sda"] != "b's secret" {
		t.Errorf("the device was given %q", r.prepared["sda"])
	}
}

func TestAStickWithNoSitesInstallsAnyDevice(t *testing.T) {
	r := newRig(t)
	r.plug("sda", enough, "")
	r.plan.Devices, r.identity = nil, Identity{}
	r.wantInstalls("sda")
	if dropIn, prepared := r.prepared["sda"]; !prepared || dropIn != "" {
		t.Errorf("the disks that were prepared are %q", r.prepared)
	}
}

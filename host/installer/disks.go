package installer

import (
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strconv"
	"strings"
)

// Disk is one that the device has, beside the stick.
type Disk struct {
	// Name is the kernel's, and Path the file to open.
	Name, Path, Model string
	// Size and SectorSize are in bytes.
	Size, SectorSize     int64
	ReadOnly, Rotational bool
	// External is true of a disk that may be somebody's and only plugged in, or on a network.
	External bool
}

func (d Disk) String() string {
	return fmt.Sprintf("%s (%s)", d.Name, strings.TrimSpace(gigabytes(d.Size)+" "+d.Model))
}

func gigabytes(size int64) string { return fmt.Sprintf("%.1f GB", float64(size)/1e9) }

var (
	// notADisk matches an eMMC's boot and other hardware areas, raw flash, and optical and floppy drives.
	notADisk = regexp.MustCompile(`^(mmcblk\d+\D.*|(mtdblock|sr|fd)\d+)$`)
	// externalBus matches the path to a disk on USB, Fibre Channel, iSCSI or NVMe over a network.
	externalBus = regexp.MustCompile(`/(usb\d+|rport-[^/]+|session\d+|nvme-fabrics)/`)
)

// listDisks takes the contents of /sys, and the name of the stick.
func listDisks(sys fs.FS, stick string) (disks []Disk) {
	drives, _ := fs.Glob(sys, "block/*/device") // which loop, RAM and mapped devices do not have
	for _, drive := range drives {
		dir := path.Dir(drive)
		is := func(file string) bool { return attribute(sys, dir, file) == "1" }
		number := func(file string) int64 {
			n, _ := strconv.ParseInt(attribute(sys, dir, file), 10, 64) // a disk that has just gone has no size
			return n
		}
		bus, _ := fs.ReadLink(sys, dir)
		disk := Disk{
			Name: path.Base(dir), Path: "/dev/" + path.Base(dir), Model: attribute(sys, drive, "model"),
			Size: number("size") * SectorSize, SectorSize: number("queue/logical_block_size"),
			ReadOnly: is("ro"), Rotational: is("queue/rotational"),
			External: is("removable") || externalBus.MatchString(bus) || attribute(sys, drive, "type") == "SD",
		}
		if disk.Name != stick && disk.Size > 0 && !is("hidden") && !notADisk.MatchString(disk.Name) {
			disks = append(disks, disk)
		}
	}
	return disks
}

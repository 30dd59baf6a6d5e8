package installer

import (
	"io/fs"
	"path"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-cmp/cmp"
)

// sysfs is laid out as the kernel's. Each attribute is FILE=VALUE.
type sysfs fstest.MapFS

func (s sysfs) add(class, device string, attributes ...string) {
	up := strings.Repeat("../", strings.Count(class, "/")+1)
	s[path.Join(class, path.Base(device))] = &fstest.MapFile{Mode: fs.ModeSymlink, Data: []byte(up + "devices/" + device)}
	for _, attribute := range attributes {
		file, value, _ := strings.Cut(attribute, "=")
		s[path.Join("devices", device, file)] = &fstest.MapFile{Data: []byte(value + "\n")}
	}
}

func TestWhatCountsAsADisk(t *testing.T) {
	sys := sysfs{}
	for device, attribute := range map[string]string{
		"pci/ata1/block/sda":              "queue/rotational=1",
		"pci/usb2/2-1/host4/block/sdb":    "",
		"pci/usb2/2-2/host5/block/sdc":    "removable=1", // the stick
		"pci/usb2/2-3/host6/block/sdd":    "size=0",      // an empty card reader
		"pci/host7/rport-7:0-1/block/sde": "",
		"pci/ata2/block/sdf":              "removable=1",
		"pci/ata3/block/sr0":              "",
		"pci/nvme/nvme0/nvme0c0n1":        "hidden=1",
		"virtual/nvme-subsys0/nvme0n1":    "device/model=Fast 1  ",
		"soc/mmc0/block/mmcblk0":          "device/type=MMC",
		"soc/mmc0/block/mmcblk0boot0":     "ro=1",
		"soc/mmc0/block/mmcblk0gp0":       "",
		"soc/mmc1/block/mmcblk10":         "device/type=SD",
		"soc/spi/mtdblock0":               "",
	} {
		sys.add("block", device, "size=2000000", "queue/logical_block_size=512", "device/uevent=", "uevent=", "ro=0")
		if attribute != "" {
			sys.add("block", device, attribute)
		}
	}
	sys.add("block", "virtual/block/zram0", "size=2000000")
	disk := func(name string, d Disk) Disk {
		d.Name, d.Path, d.Size, d.SectorSize = name, "/dev/"+name, 1_024_000_000, 512
		return d
	}
	external := Disk{External: true}
	want := []Disk{
		disk("mmcblk0", Disk{}), disk("mmcblk10", external), disk("nvme0n1", Disk{Model: "Fast 1"}),
		disk("sda", Disk{Rotational: true}), disk("sdb", external), disk("sde", external), disk("sdf", external),
	}
	if diff := cmp.Diff(want, listDisks(fstest.MapFS(sys), "sdc")); diff != "" {
		t.Error(diff)
	}
}

func TestWhatIdentifiesADevice(t *testing.T) {
	sys := sysfs{"firmware/devicetree/base/serial-number": {Data: []byte("10000000abcd\x00")}}
	sys.add("class/dmi", "virtual/dmi/id",
		"product_serial=To Be Filled By O.E.M.", "board_serial= B7 ", "chassis_serial=B7")
	sys.add("class/net", "pci/net/eth0", "device/uevent=", "address=02:00:00:00:00:01", "addr_assign_type=0")
	sys.add("class/net", "soc/net/eth1", "device/uevent=", "address=02:00:00:00:00:02", "addr_assign_type=1")
	sys.add("class/net", "soc/net/can0", "device/uevent=", "address=")
	sys.add("class/net", "virtual/net/bond0", "address=02:00:00:00:00:03")
	want := Identity{Serials: []string{"B7", "10000000abcd"}, MACs: []string{"02:00:00:00:00:01"}}
	if diff := cmp.Diff(want, readIdentity(fstest.MapFS(sys))); diff != "" {
		t.Error(diff)
	}
}

func TestPlaceholderSerialNumbers(t *testing.T) {
	for _, serial := range []string{
		"", " ", "To be filled by O.E.M.", "Default string", "System Serial Number", "Base Board Serial Number", "N/A",
		"Type2 - Board Serial Number", "Not Specified", "None", "0", "0123456789", "123456789", "FFFF-FFFF", "....",
	} {
		if !IsPlaceholder(serial) {
			t.Errorf("%q is taken for a serial number", serial)
		}
	}
	for _, serial := range []string{"007", "1", "SN1001", "NA12", "F0", "OEM-4711", "1234567891", "123456780"} {
		if IsPlaceholder(serial) {
			t.Errorf("%q is taken for a placeholder", serial)
		}
	}
}

package disks

import (
	"cmp"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/internal/datadisk"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/settings"
)

type config struct {
	Data map[string]wanted `toml:"data" doc:"The data disks, by name. Each is mounted at /var/lib/disks/NAME. An empty table takes any blank SSD or hard disk."`
}

// wanted describes a data disk. All but Use only matter until the name has its disk.
type wanted struct {
	MinSize settings.Size `toml:"min_size" doc:"The least size of the disk, such as \"400GB\"."`
	MaxSize settings.Size `toml:"max_size" doc:"The greatest size of the disk. By default there is no limit."`
	Kind    kind          `toml:"kind" enum:"ssd,nvme,hdd,mmc,usb" doc:"The kind of disk, where ssd includes nvme. A disk on USB is taken only with usb, and an eMMC or SD card only with mmc or a path."`
	Path    string        `toml:"path" doc:"The whole disk's device, such as /dev/disk/by-path/pci-0000:00:17.0-ata-2, or the folder of its port under /sys/devices."`
	Use     datadisk.Use  `toml:"use" enum:"local-storage,longhorn,none" doc:"The plugin that keeps its volumes on the disk, by default local-storage. With none, the disk is only mounted."`
	Wipe    string        `toml:"wipe" doc:"A disk to erase and use, whatever is on it: the ID that \"keelson why disk-NAME\" shows for it, or a path under /dev/disk or /sys/devices. Each value works once."`
}

// kind is a kind of disk.
type kind string

const (
	ssd  kind = "ssd"
	nvme kind = "nvme"
	hdd  kind = "hdd"
	mmc  kind = "mmc"
	usb  kind = "usb"
)

var (
	validName = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,30}[a-z0-9])?$`)
	wipeID    = regexp.MustCompile(`^[0-9a-f]{12}$`)
	partition = regexp.MustCompile(`-part\d+$|^/dev/((s|v|xv)d[a-z]+\d+|(nvme\d+n|mmcblk)\d+p\d+)$`)
)

func (w wanted) use() datadisk.Use { return cmp.Or(w.Use, datadisk.LocalStorage) }

// Validate reports all of the table's mistakes.
func (c config) Validate() error {
	var problems sdk.Problems
	names := slices.Sorted(maps.Keys(c.Data))
	for i, disk := range names {
		w := c.Data[disk]
		refuse := func(message string, key ...string) {
			problems = append(problems, sdk.Problem{Path: append([]string{"data", disk}, key...), Message: message})
		}
		if !validName.MatchString(disk) {
			refuse("a disk's name is up to 32 lower-case letters, digits and inner dashes")
		}
		if w.MaxSize != 0 && w.MaxSize < max(w.MinSize, smallest) {
			refuse("must be at least min_size, and at least "+smallest.String(), "max_size")
		}
		if w.Path != "" && !namesDisk(w.Path, "/dev/") {
			refuse("must name one whole disk, under /dev or /sys/devices; a partition or a pattern cannot be used", "path")
		}
		if w.Wipe != "" && !wipeID.MatchString(w.Wipe) && !namesDisk(w.Wipe, "/dev/disk/") {
			refuse(`must be an ID from "keelson why `+componentOf(disk)+`", or a whole disk's path under /dev/disk or `+
				"/sys/devices; a name such as /dev/sdb can be another disk's in the next boot", "wipe")
		}
		for _, other := range names[:i] {
			if w.Path != "" && w.Path == c.Data[other].Path {
				refuse("is also the path of the disk "+other, "path")
			}
			if w.Wipe != "" && w.Wipe == c.Data[other].Wipe {
				refuse("is also what the disk "+other+" wipes", "wipe")
			}
		}
	}
	return problems.Err()
}

func namesDisk(file, devices string) bool {
	return path.Clean(file) == file && !strings.ContainsAny(file, "*? ") && !partition.MatchString(file) &&
		(strings.HasPrefix(file, devices) || strings.HasPrefix(file, "/sys/devices/"))
}

func (w wanted) matches(host *sdk.Host, d device) bool {
	rightKind := w.Kind == d.kind() || (w.Kind == ssd && d.kind() == nvme) ||
		(w.Kind == "" && d.kind() != usb && (d.kind() != mmc || w.Path != ""))
	return rightKind && d.Size >= int64(max(w.MinSize, smallest)) && (w.MaxSize == 0 || d.Size <= int64(w.MaxSize)) &&
		(w.Path == "" || d.isAt(host, w.Path))
}

// String describes what is wanted, to follow "a blank".
func (w wanted) String() string {
	text := "disk"
	if w.Kind != "" {
		text = string(w.Kind) + " disk"
	}
	if w.MinSize != 0 {
		text += " of at least " + sizeText(int64(w.MinSize))
	}
	if w.MaxSize != 0 {
		text += " up to " + sizeText(int64(w.MaxSize))
	}
	if w.Path != "" {
		text += " at " + w.Path
	}
	return text
}

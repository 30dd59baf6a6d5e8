package disks

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
)

// drives leaves out loop devices, RAM disks, an eMMC's boot areas, and network devices such as nbd and rbd.
var drives = regexp.MustCompile(`^((s|v|xv)d[a-z]+|nvme\d+n\d+|mmcblk\d+)$`)

// device is a block device as lsblk reports it.
type device struct {
	Name       string `json:"name"`
	Number     string `json:"maj:min"`
	Type       string `json:"type"`
	Size       int64  `json:"size"`
	ReadOnly   bool   `json:"ro"`
	Rotates    bool   `json:"rota"`
	Transport  string `json:"tran"`
	Subsystems string `json:"subsystems"`
	Model      string `json:"model"`
	Serial     string `json:"serial"`
	MountPoint string `json:"mountpoint"`
	// Children are its partitions, and what holds it, such as a RAID array.
	Children []device `json:"children"`
}

// listDrives returns the device's own drives. A volume that is attached over the network looks like a blank disk until
// its pod has formatted it, so it must never be among them.
func listDrives(ctx context.Context, host *sdk.Host) ([]device, error) {
	const columns = "NAME,MAJ:MIN,TYPE,SIZE,RO,ROTA,TRAN,SUBSYSTEMS,MODEL,SERIAL,MOUNTPOINT"
	args := []string{"--json", "--bytes", "--output", columns}
	if root := host.Path("/"); root != "/" {
		args = append(args, "--sysroot", root)
	}
	if all, _ := os.ReadDir(host.Path("/sys/block")); len(all) == 0 {
		return nil, nil
	}
	output, err := host.Programs.Query(ctx, sdk.Program{Name: "lsblk", Args: args})
	if err != nil {
		return nil, err
	}
	var listed struct {
		Devices []device `json:"blockdevices"`
	}
	if err := json.Unmarshal(output, &listed); err != nil {
		return nil, fmt.Errorf("read the output of lsblk, which must be that of util-linux 2.33 or newer: %w", err)
	}
	return slices.DeleteFunc(listed.Devices, func(d device) bool {
		return d.Type != "disk" || d.Size == 0 || !drives.MatchString(d.Name) || d.isRemote(host)
	}), nil
}

func (d device) isRemote(host *sdk.Host) bool {
	// An NVMe namespace belongs to a controller, or to a subsystem that has several.
	files, _ := filepath.Glob(d.sysfs(host, "device/nvme*/transport")) // the pattern is valid
	return slices.Contains([]string{"iscsi", "fc", "fcoe"}, d.Transport) ||
		slices.ContainsFunc(append(files, d.sysfs(host, "device/transport")), func(file string) bool {
			return !slices.Contains([]string{"", "pcie"}, readAttribute(file))
		})
}

func (d device) sysfs(host *sdk.Host, attribute string) string {
	return host.Path(path.Join("/sys/block", d.Name, attribute))
}

// readAttribute returns "" for one that the kernel does not have.
func readAttribute(file string) string {
	text, _ := os.ReadFile(file)
	return strings.TrimSpace(string(text))
}

func readNumber(file string) int {
	number, _ := strconv.Atoi(readAttribute(file))
	return number
}

func (d device) path() string { return "/dev/" + d.Name }

func (d device) kind() kind {
	switch {
	case d.Transport == "usb" || slices.Contains(strings.Split(d.Subsystems, ":"), "usb"):
		return usb
	case strings.HasPrefix(d.Name, "nvme"):
		return nvme
	case strings.HasPrefix(d.Name, "mmcblk"):
		return mmc
	case d.Rotates:
		return hdd
	}
	return ssd
}

// isAt says whether a path is the disk's device, a link to that, or the disk's port in sysfs.
func (d device) isAt(host *sdk.Host, file string) bool {
	own, inSysfs := host.Path(d.path()), strings.HasPrefix(file, "/sys/")
	if inSysfs {
		own = d.sysfs(host, "")
	}
	own, ownErr := filepath.EvalSymlinks(own)
	named, namedErr := filepath.EvalSymlinks(host.Path(file))
	return ownErr == nil && namedErr == nil && store.IsWithin(own, named) && (own == named || inSysfs)
}

// user says what uses the disk or a part of it, if anything does.
func (d device) user() string {
	if mapped, unlocked := d.unlocked(); unlocked {
		return mapped.user()
	}
	if d.MountPoint == "[SWAP]" {
		return "in use as swap"
	} else if d.MountPoint != "" {
		return "mounted at " + d.MountPoint
	}
	for _, child := range d.Children {
		if child.Type != "part" {
			return "held by " + child.Name
		} else if user := child.user(); user != "" {
			return user
		}
	}
	return ""
}

// identity is what a person can find the disk by, wherever it is plugged in.
func (d device) identity() string {
	text := strings.Join(strings.Fields(sizeText(d.Size)+" "+string(d.kind())+" "+d.Model), " ")
	if serial := strings.TrimSpace(d.Serial); serial != "" {
		text += ", serial " + serial
	}
	return text
}

func (d device) String() string { return fmt.Sprintf("%s (%s)", d.path(), d.identity()) }

// sizeText has the decimal units that are printed on a disk.
func sizeText(bytes int64) string {
	size, unit := float64(bytes)/1e6, "MB"
	for _, larger := range []string{"GB", "TB"} {
		if size >= 999.5 {
			size, unit = size/1000, larger
		}
	}
	return strconv.FormatFloat(size, 'g', 3, 64) + unit
}

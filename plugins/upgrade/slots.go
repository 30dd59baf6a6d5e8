package upgrade

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/sdk"
)

// openOtherSlot opens the slot that is not running, for writing. However the slots
// are configured, it never opens the one that contains the running system.
func (c config) openOtherSlot(host *sdk.Host, running slot) (file *os.File, size int64, err error) {
	rootDevice, rootErr := deviceOfRoot(host)
	own, ownErr := c.findSlot(host, running)
	other, otherErr := c.findSlot(host, running.other())
	if err := cmp.Or(rootErr, ownErr, otherErr); err != nil {
		return nil, 0, err
	}
	_, ownDevice := deviceNumbers(own)
	_, otherDevice := deviceNumbers(other)
	switch isBlock := other.Mode().Type() == fs.ModeDevice; {
	case !isBlock && !other.Mode().IsRegular():
		return nil, 0, fmt.Errorf("slot %s, %s, is neither a block device nor a file", running.other(), other.path)
	case os.SameFile(own.FileInfo, other.FileInfo), isBlock && (otherDevice == ownDevice || otherDevice == rootDevice):
		return nil, 0, fmt.Errorf("slot %s, %s, contains the running system; "+
			"correct plugins.upgrade.slots or the boot script", running.other(), other.path)
	}
	file, err = os.OpenFile(other.path, os.O_RDWR|os.O_EXCL, 0) // which fails for a device that is mounted
	if err != nil {
		return nil, 0, fmt.Errorf("open slot %s, which nothing else may be using: %w", running.other(), err)
	}
	size, err = file.Seek(0, io.SeekEnd)
	if _, rewinding := file.Seek(0, io.SeekStart); cmp.Or(err, rewinding) != nil {
		return nil, 0, errors.Join(err, rewinding, file.Close())
	}
	return file, size, nil
}

// openSlot opens either slot for reading.
func (c config) openSlot(host *sdk.Host, s slot) (*os.File, error) {
	found, err := c.findSlot(host, s)
	if err != nil {
		return nil, err
	}
	return os.Open(found.path)
}

// deviceOfRoot looks through dm-verity, to the partition below.
func deviceOfRoot(host *sdk.Host) (uint64, error) {
	root, err := os.Stat(host.Path("/"))
	if err != nil {
		return 0, err
	}
	device, _ := deviceNumbers(root)
	below, _ := os.ReadDir(host.Path(sysfsLink(device) + "/slaves")) // only a mapped device has any
	if len(below) != 1 {
		return device, nil
	}
	slave := readUevent(host.Path(sysfsLink(device) + "/slaves/" + below[0].Name()))
	var major, minor uint32
	if _, err := fmt.Sscan(slave["MAJOR"]+" "+slave["MINOR"], &major, &minor); err != nil {
		return 0, fmt.Errorf("find the device below the root filesystem: %w", err)
	}
	return unix.Mkdev(major, minor), nil
}

func sysfsLink(device uint64) string {
	return fmt.Sprintf("/sys/dev/block/%d:%d", unix.Major(device), unix.Minor(device))
}

// deviceNumbers returns the device that a file is on, and the one that it is.
func deviceNumbers(info fs.FileInfo) (on, is uint64) {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return stat.Dev, stat.Rdev
	}
	return 0, 0
}

type slotFile struct {
	fs.FileInfo
	// device is the device path, and path that under the host's root.
	device, path string
}

func (c config) findSlot(host *sdk.Host, s slot) (found slotFile, err error) {
	if found.device = map[slot]string{"a": c.Slots.A, "b": c.Slots.B}[s]; found.device == "" {
		found.device, err = findPartition(host, "keelson-"+string(s))
	}
	if err == nil {
		found.path = host.Path(found.device)
		found.FileInfo, err = os.Stat(found.path)
	}
	if err != nil {
		return found, fmt.Errorf("find the slots, which plugins.upgrade.slots can name: %w", err)
	}
	return found, nil
}

// findPartition looks on the root's own disk, if it has one: a USB stick that was
// flashed with the same image has partitions of the same names.
func findPartition(host *sdk.Host, name string) (string, error) {
	rootDevice, err := deviceOfRoot(host)
	if err != nil {
		return "", err
	}
	root, _ := filepath.EvalSymlinks(host.Path(sysfsLink(rootDevice)))
	if root == "" || readUevent(root)["DEVTYPE"] != "partition" {
		return "/dev/disk/by-partlabel/" + name, nil
	}
	disk := filepath.Dir(root)
	entries, err := os.ReadDir(disk)
	for _, entry := range entries {
		if partition := readUevent(filepath.Join(disk, entry.Name())); partition["PARTNAME"] == name {
			return "/dev/" + partition["DEVNAME"], nil
		}
	}
	return "", errors.Join(fmt.Errorf("the disk %s has no partition named %s", filepath.Base(disk), name), err)
}

func readUevent(dir string) environment {
	text, _ := os.ReadFile(filepath.Join(dir, "uevent")) // not every entry is a device
	return parseEnvironment(string(text))
}

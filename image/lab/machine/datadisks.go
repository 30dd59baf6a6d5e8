package machine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// DataDisk is a sparse file in the node's folder. It stays there when the node boots without it.
type DataDisk struct {
	Name string `json:"name"`
	Size int64  `json:"size"`
}

const dataDiskPrefix = "data-"

func (d DataDisk) file() string { return dataDiskPrefix + d.Name + ".img" }

// dataDiskFiles includes those that are unplugged.
func (n Node) dataDiskFiles() (files []string) {
	entries, _ := os.ReadDir(n.Dir) // a node without a folder has none
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), dataDiskPrefix) {
			files = append(files, n.path(entry.Name()))
		}
	}
	return files
}

func (n Node) createDataDisks() error {
	for _, d := range n.DataDisks {
		file := n.path(d.file())
		if info, err := os.Stat(file); err != nil || info.Size() == 0 {
			if err := errors.Join(os.WriteFile(file, nil, 0o600), os.Truncate(file, d.Size)); err != nil {
				return err
			}
		} else if info.Size() != d.Size {
			return fmt.Errorf("the disk %s of %s has %dB; give that size, or another name for a new disk",
				d.Name, n.Name, info.Size())
		}
	}
	return nil
}

// dataDiskOptions are QEMU's.
func (n Node) dataDiskOptions() (options []string) {
	for _, d := range n.DataDisks {
		id := dataDiskPrefix + d.Name
		options = append(options, "-drive", "id="+id+",if=none,format=raw,cache=unsafe,discard=unmap,file="+d.file(),
			"-device", "virtio-blk-pci,drive="+id+",serial="+d.Name)
	}
	return options
}

// attachedDisk is a data disk on a loop device, which is its own for as long as loop is open.
type attachedDisk struct {
	file   string
	loop   *os.File
	number uint64
}

type attachedDisks []attachedDisk

// attachDataDisks returns those that it has attached even if it fails.
func (n Node) attachDataDisks(ctx context.Context) (all attachedDisks, _ error) {
	for _, d := range n.DataDisks {
		loop, err := attachDisk(ctx, n.path(d.file()))
		if err != nil {
			return all, err
		}
		var stat unix.Stat_t
		err = unix.Fstat(int(loop.Fd()), &stat)
		if all = append(all, attachedDisk{file: n.path(d.file()), loop: loop, number: stat.Rdev}); err != nil {
			return all, err
		}
	}
	return all, nil
}

func (all attachedDisks) detach() {
	for _, d := range all {
		_ = d.loop.Close() // nothing was written through it
	}
}

func (all attachedDisks) numbers() (numbers []uint64) {
	for _, d := range all {
		numbers = append(numbers, d.number)
	}
	return numbers
}

// loseUnsyncedWrites stops the filesystems that the node has mounted from them.
func (all attachedDisks) loseUnsyncedWrites(init process) error {
	table, err := os.Open(init.path("mountinfo"))
	if err != nil {
		return nil // the node has ended by itself
	}
	defer func() { _ = table.Close() }()
	mounts, err := mountinfo.GetMountsFromReader(table, nil)
	for _, d := range all {
		if i := slices.IndexFunc(mounts, func(m *mountinfo.Info) bool {
			return unix.Mkdev(uint32(m.Major), uint32(m.Minor)) == d.number
		}); i >= 0 {
			mounted := disk{file: d.file, device: d.loop.Name(), dir: init.path("root" + mounts[i].Mountpoint)}
			err = errors.Join(err, mounted.loseUnsyncedWrites())
		}
	}
	return err
}

// showDataDisks gives the node its data disks under the names that they have under QEMU. They replace the lists in
// which programs look for block devices, so the node neither finds this machine's disks nor has a file to open one by.
func (n Node) showDataDisks() error {
	root := n.path(rootDir)
	lists := []string{"/sys/block", "/sys/class/block", "/sys/dev/block"}
	var failures []error
	for _, list := range lists {
		failures = append(failures, mount("tmpfs", root+list, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=755"))
	}
	for i, number := range n.power().DataDevices {
		name, pair := fmt.Sprintf("vd%c", 'b'+i), fmt.Sprintf("%d:%d", unix.Major(number), unix.Minor(number))
		target, err := os.Readlink("/sys/dev/block/" + pair)
		byID := root + "/dev/disk/by-id/virtio-" + n.DataDisks[i].Name
		failures = append(failures, err,
			os.Symlink(strings.TrimPrefix(target, "../"), root+"/sys/block/"+name),
			os.Symlink(target, root+"/sys/class/block/"+name), os.Symlink(target, root+"/sys/dev/block/"+pair),
			os.NewSyscallError("mknod", unix.Mknod(root+"/dev/"+name, unix.S_IFBLK|0o600, int(number))),
			os.MkdirAll(filepath.Dir(byID), 0o755), os.Symlink("../../"+name, byID))
	}
	for _, list := range lists {
		failures = append(failures, makeReadOnly(root+list))
	}
	return errors.Join(failures...)
}

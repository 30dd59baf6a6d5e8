package factoryreset

import (
	"errors"
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"
	"unsafe"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"keelson.dev/keelson/plugins/internal/mounttable"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
)

// mountTable has its mount points as paths of this process, like those of [sdk.Host.Path].
type mountTable mounttable.Table

func readMountTable(host *sdk.Host) (mountTable, error) {
	table, err := mounttable.Read(host)
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // a folder that stands for a device has none
		return nil, err
	}
	for _, mount := range table {
		mount.Mountpoint = host.Path(mount.Mountpoint)
	}
	return mountTable(table), nil
}

func (t mountTable) isPoint(file string) bool {
	return slices.ContainsFunc(t, func(mount *mountinfo.Info) bool { return mount.Mountpoint == file })
}

func (t mountTable) hasPointIn(dir string) bool {
	return slices.ContainsFunc(t, func(mount *mountinfo.Info) bool { return store.IsWithin(mount.Mountpoint, dir) })
}

// containing returns the mount that a file is on. A filesystem counts where the
// path first enters it: the kubelet's binds of a folder to itself come and go.
func (t mountTable) containing(file string) mountinfo.Info {
	found := mounttable.Table(t).Containing(file)
	for _, mount := range t {
		if mount.Major == found.Major && mount.Minor == found.Minor && store.IsWithin(found.Mountpoint, mount.Mountpoint) &&
			!mounttable.HasOption(*mount, "ro") {
			found.Mountpoint = mount.Mountpoint
		}
	}
	return found
}

// isRemote is true for a filesystem that another machine serves.
func isRemote(mount mountinfo.Info) bool {
	kind, _, _ := strings.Cut(mount.FSType, ".") // as in fuse.sshfs; a local disk is fuseblk
	return slices.Contains([]string{"9p", "afs", "ceph", "cifs", "fuse", "nfs", "nfs4", "smb3", "virtiofs"}, kind)
}

// discard tells the disk at a mount point which of its blocks are free, as fstrim does.
func discard(point string) error {
	const fitrim = 0xc0185879 // _IOWR('X', 121, struct fstrim_range)
	if mounted, err := mountinfo.Mounted(point); !mounted {
		return err
	}
	return store.WithFile(point, func(dir *os.File) error {
		// Blocks are not free until their release is in the filesystem's journal.
		if err := unix.Syncfs(int(dir.Fd())); err != nil {
			return err
		}
		whole := struct{ start, length, shortest uint64 }{length: math.MaxUint64}
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, dir.Fd(), fitrim, uintptr(unsafe.Pointer(&whole)))
		if errno != 0 {
			return errno
		}
		return nil
	})
}

package disks

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/plugins/internal/datadisk"
	"keelson.dev/keelson/plugins/internal/store"
)

// kernel is what takes root, and cannot be done under a folder that stands for the device.
type kernel interface {
	mount(device, dir string) error
	// unmount leaves the filesystem to those who still use it.
	unmount(dir string) error
	// lock keeps even root from making anything in a folder, in this boot and the next. It can still be mounted on.
	lock(dir string) error
	isLocked(dir string) bool
}

type linux struct{}

func (linux) mount(device, dir string) error {
	return unix.Mount(device, dir, "ext4", unix.MS_NOATIME|unix.MS_NODEV|unix.MS_NOSUID, "errors=remount-ro")
}

func (linux) unmount(dir string) error {
	return unix.Unmount(dir, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
}

func (linux) isLocked(dir string) bool { return datadisk.IsLocked(dir) }

func (linux) lock(dir string) error {
	const immutable = 0x10 // FS_IMMUTABLE_FL
	return store.WithFile(dir, func(folder *os.File) error {
		flags, err := unix.IoctlGetUint32(int(folder.Fd()), unix.FS_IOC_GETFLAGS)
		if err != nil {
			return err
		}
		err = unix.IoctlSetPointerInt(int(folder.Fd()), unix.FS_IOC_SETFLAGS, int(flags|immutable))
		return errors.Join(err, folder.Sync())
	})
}

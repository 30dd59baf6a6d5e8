package machine

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/image/internal/run"
)

const (
	diskFile = "disk.img"
	diskDir  = "disk"
	diskSize = 16 << 30 // sparse

	// Nothing reaches the disk soon unless the node syncs it.
	diskOptions = "noauto_da_alloc,commit=600,noinit_itable"

	fsIocShutdown      = 0x8004587d // FS_IOC_SHUTDOWN
	shutdownNoLogFlush = 2
)

func (n Node) createDisk(ctx context.Context) error {
	if _, err := os.Stat(n.path(diskFile)); err == nil {
		return nil
	}
	blank := n.path(diskFile + ".new")
	if err := errors.Join(os.WriteFile(blank, nil, 0o600), os.Truncate(blank, diskSize)); err != nil {
		return err
	}
	mkfs := exec.CommandContext(ctx, "mkfs.ext4", "-q", "-F", "-m0", "-E", "lazy_itable_init=1,lazy_journal_init=1", blank)
	if err := run.Quiet(mkfs); err != nil {
		return err
	}
	return os.Rename(blank, n.path(diskFile))
}

// lockDisk opens the disk file with a lock. A loop device keeps the open file,
// and so the lock, until it is detached: the disk is never mounted twice.
func lockDisk(name string) (*os.File, error) {
	file, err := os.OpenFile(name, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return nil, errors.Join(fmt.Errorf("%s is still in use (`losetup -j` shows by which device): %w",
			file.Name(), err), file.Close())
	}
	return file, nil
}

func (n Node) disksAreFree() error {
	for _, name := range append(n.dataDiskFiles(), n.path(diskFile)) {
		file, err := lockDisk(name)
		if err == nil {
			err = file.Close()
		}
		if err := ignoreMissing(err); err != nil {
			return err
		}
	}
	return nil
}

// disk is a node's mounted disk.
type disk struct{ file, device, dir string }

// attachDisk returns a loop device for a disk file, once the last boot has let go of it.
func attachDisk(ctx context.Context, name string) (*os.File, error) {
	var file *os.File
	err := await(ctx, powerOffLimit, func() (err error) {
		file, err = lockDisk(name)
		return err
	})
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	loop, err := attachLoop(file)
	if err != nil {
		return nil, fmt.Errorf("attach %s to a loop device: %w", name, err)
	}
	return loop, nil
}

func (n Node) mountDisk(ctx context.Context) (disk, error) {
	loop, err := attachDisk(ctx, n.path(diskFile))
	if err != nil {
		return disk{}, err
	}
	defer func() { _ = loop.Close() }()
	d := disk{file: n.path(diskFile), device: loop.Name(), dir: n.path(diskDir)}
	return d, mountDir(d.device, d.dir, "ext4", unix.MS_NOATIME, diskOptions)
}

func (d disk) unmount() error {
	return os.NewSyscallError("unmount "+d.dir, unix.Unmount(d.dir, unix.MNT_DETACH))
}

// loseUnsyncedWrites stops the filesystem without flushing its journal or its cache.
func (d disk) loseUnsyncedWrites() error {
	dir, err := os.Open(d.dir)
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	// The ioctl stops whichever filesystem the descriptor is on, this machine's own included.
	if err := d.verifyIsOnDisk(dir); err != nil {
		return fmt.Errorf("refusing to stop the filesystem at %s: %w", d.dir, err)
	}
	return os.NewSyscallError("FS_IOC_SHUTDOWN", unix.IoctlSetPointerInt(int(dir.Fd()), fsIocShutdown, shutdownNoLogFlush))
}

// verifyIsOnDisk checks that open is on a loop device whose backing file is this disk's.
func (d disk) verifyIsOnDisk(open *os.File) error {
	loop, err := os.Open(d.device)
	if err != nil {
		return err
	}
	defer func() { _ = loop.Close() }()
	var opened, device, file unix.Stat_t
	err = errors.Join(unix.Fstat(int(open.Fd()), &opened), unix.Fstat(int(loop.Fd()), &device), unix.Stat(d.file, &file))
	if err != nil {
		return err
	}
	if device.Mode&unix.S_IFMT != unix.S_IFBLK || unix.Major(device.Rdev) != loopMajor || opened.Dev != device.Rdev {
		return fmt.Errorf("it is not on the loop device %s", d.device)
	}
	backing, err := unix.IoctlLoopGetStatus64(int(loop.Fd()))
	if err != nil {
		return os.NewSyscallError("LOOP_GET_STATUS64", err)
	}
	if backing.Device != file.Dev || backing.Inode != file.Ino {
		return fmt.Errorf("%s is not backed by %s", d.device, d.file)
	}
	return nil
}

const loopMajor = 7

// attachLoop returns a loop device that detaches itself once it is neither open nor mounted.
func attachLoop(file *os.File) (*os.File, error) {
	control, err := os.OpenFile("/dev/loop-control", os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	defer func() { _ = control.Close() }()
	config := unix.LoopConfig{Fd: uint32(file.Fd()), Info: unix.LoopInfo64{Flags: unix.LO_FLAGS_AUTOCLEAR}}
	for {
		number, err := unix.IoctlRetInt(int(control.Fd()), unix.LOOP_CTL_GET_FREE)
		if err != nil {
			return nil, os.NewSyscallError("LOOP_CTL_GET_FREE", err)
		}
		loop, err := os.OpenFile(fmt.Sprintf("/dev/loop%d", number), os.O_RDWR, 0)
		if err != nil {
			return nil, err
		}
		if err = unix.IoctlLoopConfigure(int(loop.Fd()), &config); err == nil {
			return loop, nil
		}
		if _ = loop.Close(); !errors.Is(err, unix.EBUSY) { // busy: someone else took it first
			return nil, os.NewSyscallError("LOOP_CONFIGURE", err)
		}
	}
}

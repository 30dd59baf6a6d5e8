package machine

import (
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/image/internal/run"
)

const (
	rootDir = "root"
	// ShareMount is where a node has its shared folder.
	ShareMount = privateDir + "/share"
)

// assembleRoot mounts the node's filesystems below its root folder.
func (n Node) assembleRoot(image Root) error {
	root := n.path(rootDir)
	escape := strings.NewReplacer(`\`, `\\`, ":", `\:`, ",", `\,`)
	var layers []string
	for _, layer := range slices.Backward(image.Layers) {
		layers = append(layers, escape.Replace(layer))
	}
	const kernelFlags = unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	return inOrder(
		func() error {
			return mountDir("overlay", root, "overlay", unix.MS_RDONLY, "lowerdir="+strings.Join(layers, ":"))
		},
		func() error { return n.mountPersistent(image.Persistent) },
		func() error { return mount("tmpfs", root+"/run", "tmpfs", unix.MS_NOSUID, "mode=755") },
		func() error { return mount("tmpfs", root+"/tmp", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=1777") },
		func() error { return mountDir("tmpfs", root+"/run/lock", "tmpfs", kernelFlags, "mode=1777") },
		func() error { return mount("proc", root+"/proc", "proc", kernelFlags, "") },
		func() error { return mount("sysfs", root+"/sys", "sysfs", kernelFlags, "") },
		func() error { return makeReadOnly(root + "/sys") },
		func() error { return mountDevices(root + "/dev") },
		n.showDataDisks,
		n.showWatchdog,
		n.mountShare,
		n.mountSlots,
	)
}

func (n Node) mountShare() error {
	if n.Share == "" {
		return nil
	}
	return mountDir(n.Share, n.path(rootDir)+ShareMount, "", unix.MS_BIND, "")
}

func (n Node) mountPersistent(dirs []string) error {
	for _, dir := range dirs {
		inImage, onDisk := filepath.Join(n.path(rootDir), dir), filepath.Join(n.path(diskDir), dir)
		if _, err := os.Stat(onDisk); err != nil {
			if err := seed(onDisk, inImage); err != nil {
				return err
			}
		}
		if err := bind(onDisk, inImage); err != nil {
			return err
		}
	}
	return nil
}

// seed copies a folder of the image to a new disk, as flashing a device would.
func seed(onDisk, inImage string) error {
	partial := onDisk + ".partial"
	if err := errors.Join(os.RemoveAll(partial), os.MkdirAll(filepath.Dir(onDisk), 0o755)); err != nil {
		return err
	}
	if err := run.Quiet(exec.CommandContext(context.Background(), "cp", "-a", inImage, partial)); err != nil {
		return err
	}
	return publish(partial, onDisk)
}

// publish renames a folder so that a power cut leaves all of it or none.
func publish(partial, onDisk string) error {
	dir, err := os.Open(partial)
	if err != nil {
		return err
	}
	defer func() { _ = dir.Close() }()
	syncDisk := func() error { return os.NewSyscallError("syncfs", unix.Syncfs(int(dir.Fd()))) }
	return inOrder(syncDisk, func() error { return os.Rename(partial, onDisk) }, syncDisk)
}

// mountDevices makes a /dev with no disk or other hardware in it.
func mountDevices(dev string) error {
	if err := mount("tmpfs", dev, "tmpfs", unix.MS_NOSUID, "mode=755"); err != nil {
		return err
	}
	var failures []error
	for name, number := range map[string]uint64{
		"null": unix.Mkdev(1, 3), "zero": unix.Mkdev(1, 5), "full": unix.Mkdev(1, 7), "tty": unix.Mkdev(5, 0),
		"random": unix.Mkdev(1, 8), "urandom": unix.Mkdev(1, 9),
		"kmsg":    unix.Mkdev(1, 11),   // the kubelet exits unless it is the real one
		"net/tun": unix.Mkdev(10, 200), // for virtual machines; its links belong to the node's network
	} {
		file := filepath.Join(dev, name)
		failures = append(failures, os.MkdirAll(filepath.Dir(file), 0o755),
			os.NewSyscallError("mknod "+file, unix.Mknod(file, unix.S_IFCHR, int(number))), os.Chmod(file, 0o666))
	}
	for name, target := range map[string]string{
		"ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2",
	} {
		failures = append(failures, os.Symlink(target, filepath.Join(dev, name)))
	}
	console, err := os.Readlink("/proc/self/fd/1")
	return errors.Join(append(failures, err,
		os.Chmod(dev+"/kmsg", 0o600),
		os.WriteFile(dev+"/console", nil, 0o600),
		bind(console, dev+"/console"),
		mountDir("devpts", dev+"/pts", "devpts", unix.MS_NOSUID|unix.MS_NOEXEC, "newinstance,ptmxmode=666,mode=620,gid=5"),
		mountDir("tmpfs", dev+"/shm", "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=1777"),
	)...)
}

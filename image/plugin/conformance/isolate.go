package conformance

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// namespaces makes the caller's user root of an empty network and a copy of the mounts.
func namespaces() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER | unix.CLONE_NEWNS | unix.CLONE_NEWNET | unix.CLONE_NEWUTS | unix.CLONE_NEWIPC,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}},
	}
}

// isolate leaves only the workspace writable. That stops a plugin's accidents,
// such as a path that was not put under Root. It would not stop its malice.
func isolate(dir workspace) error {
	users, err := os.ReadFile("/proc/self/uid_map")
	if fields := strings.Fields(string(users)); err != nil || len(fields) != 3 || fields[2] != "1" {
		return errors.New("the worker is not in a user namespace of its own")
	}
	readOnly := &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_RDONLY, Propagation: unix.MS_PRIVATE}
	if err := unix.MountSetattr(unix.AT_FDCWD, "/", unix.AT_RECURSIVE, readOnly); err != nil {
		return fmt.Errorf("make the mounts read-only: %w", err)
	}
	if err := unix.Mount(string(dir), string(dir), "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("mount %s: %w", dir, err)
	}
	writable := &unix.MountAttr{Attr_clr: unix.MOUNT_ATTR_RDONLY}
	if err := unix.MountSetattr(unix.AT_FDCWD, string(dir), 0, writable); err != nil {
		return fmt.Errorf("make %s writable: %w", dir, err)
	}
	// A read-only mount still lets the init system's sockets be used.
	if _, err := os.Stat("/run"); err == nil && !strings.HasPrefix(string(dir), "/run/") {
		if err := unix.Mount("tmpfs", "/run", "tmpfs", unix.MS_RDONLY, ""); err != nil {
			return fmt.Errorf("hide /run: %w", err)
		}
	}
	addInterfaces()
	return nil
}

// addInterfaces gives the network the interface that the device's facts name.
// A plugin that misses it says so, so a kernel with no veth is no error.
func addInterfaces() {
	eth0 := &netlink.Veth{LinkAttrs: netlink.LinkAttrs{Name: "eth0"}, PeerName: "nowhere"}
	if netlink.LinkAdd(eth0) == nil {
		_ = netlink.AddrAdd(eth0, &netlink.Addr{IPNet: &net.IPNet{IP: net.IPv4(192, 0, 2, 10), Mask: net.CIDRMask(24, 32)}})
	}
	links, _ := netlink.LinkList()
	for _, link := range links {
		_ = netlink.LinkSetUp(link)
	}
}

const nobody = 65534

// giveUpRoot keeps a plugin that has no namespaces from changing the machine's
// routes, mounts and sysctls, which no Root stands in front of.
func giveUpRoot(dir workspace) error {
	if os.Geteuid() != 0 {
		return nil
	}
	err := filepath.WalkDir(string(dir), func(path string, _ fs.DirEntry, err error) error {
		return errors.Join(err, os.Lchown(path, nobody, nobody))
	})
	if err = errors.Join(err, syscall.Setgroups(nil), syscall.Setgid(nobody), syscall.Setuid(nobody)); err != nil {
		return fmt.Errorf("without namespaces the plugin must not run as root, so run the check as another user: %w", err)
	}
	return nil
}

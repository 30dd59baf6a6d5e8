package node

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/plugins/internal/mounttable"
	"keelson.dev/keelson/sdk"
)

// resolve follows the links in a device path, as far as they can be followed.
func resolve(host *sdk.Host, path string) string {
	if target, err := filepath.EvalSymlinks(host.Path(path)); err == nil {
		if relative, err := filepath.Rel(host.Path("/"), target); err == nil && filepath.IsLocal(relative) {
			path = relative
		}
	}
	return filepath.Join("/", path)
}

// firstPrivate names a mount that storage drivers propagate through, and that
// is not shared.
func firstPrivate(mounts mounttable.Table) (string, bool) {
	for _, path := range []string{"/", "/run", "/var/lib", "/var/lib/kubelet"} {
		if mount := mounts.Containing(path); mount.Mountpoint != "" && !strings.Contains(mount.Optional, "shared:") {
			return mount.Mountpoint, true
		}
	}
	return "", false
}

func shareMounts(host *sdk.Host) error {
	if err := unix.Mount("", host.Path("/"), "", unix.MS_SHARED|unix.MS_REC, ""); err != nil {
		return fmt.Errorf("make the mounts below / shared: %w", err)
	}
	return nil
}

// cgroupControllers lists the controllers that the kubelet will find, and those it needs.
func cgroupControllers(host *sdk.Host, mounts mounttable.Table) (found, needed []string, err error) {
	needed = []string{"cpu", "cpuset", "memory", "pids"}
	if mount := mounts.Containing(cgroupRoot); mount.FSType == "cgroup2" {
		listed, err := os.ReadFile(host.Path(cgroupRoot + "/cgroup.controllers"))
		return strings.Fields(string(listed)), needed, err
	}
	for _, mount := range mounts {
		if mount.FSType == "cgroup" {
			found = append(found, strings.Split(mount.VFSOptions, ",")...)
		}
	}
	return found, append(needed, "cpuacct", "devices"), nil
}

const cgroupRoot = "/sys/fs/cgroup"

func checkCgroups(host *sdk.Host, mounts mounttable.Table) (sdk.Status, error) {
	found, needed, err := cgroupControllers(host, mounts)
	if err != nil {
		return sdk.Status{}, err
	}
	if len(found) == 0 {
		return sdk.Waiting("cgroups to be mounted at %s (under OpenRC: rc-update add cgroups sysinit)", cgroupRoot), nil
	}
	missing := slices.DeleteFunc(needed, func(name string) bool { return slices.Contains(found, name) })
	if len(missing) > 0 {
		return sdk.Waiting("the cgroup controller %s: build it into the kernel, or boot with cgroup_enable=%s",
			strings.Join(missing, " and "), missing[0]), nil
	}
	return sdk.Ready(), nil
}

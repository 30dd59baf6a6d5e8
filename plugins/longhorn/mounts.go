package longhorn

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/internal/mounttable"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
)

// deviceDir contains a block device for each volume that is attached here.
const deviceDir = "/dev/longhorn"

// staleMounts lists the kubelet's staging mounts of volumes whose device is gone.
// Pods' own mounts are left: a container that restarted would write to the bare folder.
func staleMounts(host *sdk.Host, mounts mounttable.Table) []string {
	var points []string
	for _, mount := range mounts {
		if path.Dir(mount.Source) == deviceDir && strings.Contains(mount.Mountpoint, "/plugins/kubernetes.io/csi/") {
			if _, err := os.Lstat(host.Path(mount.Source)); errors.Is(err, fs.ErrNotExist) {
				points = append(points, mount.Mountpoint)
			}
		}
	}
	return points
}

// resolve follows the links in a device path, whose end need not exist yet.
func resolve(host *sdk.Host, dir string) string {
	for range 40 { // the kernel's limit, for links that loop
		link, target := firstLink(host, dir)
		if link == "" {
			break
		}
		if !path.IsAbs(target) {
			target = path.Join(path.Dir(link), target)
		}
		dir = path.Join(target, strings.TrimPrefix(dir, link))
	}
	return dir
}

// firstLink returns the link that is nearest to the root, if there is any.
func firstLink(host *sdk.Host, dir string) (link, target string) {
	for ; dir != "/"; dir = path.Dir(dir) {
		if to, err := os.Readlink(host.Path(dir)); err == nil {
			link, target = dir, to
		}
	}
	return link, target
}

// expectedMounts adds to the board's mount points those of fstab that contain one of the folders.
func (n node) expectedMounts(host *sdk.Host) []string {
	points := slices.Clone(n.Mounts)
	fstab, _ := os.ReadFile(host.Path("/etc/fstab")) // many images have none
	for line := range strings.Lines(string(fstab)) {
		fields := strings.Fields(line)
		if len(fields) < 2 || strings.HasPrefix(fields[0], "#") || !path.IsAbs(fields[1]) {
			continue
		}
		point := resolve(host, path.Clean(strings.ReplaceAll(fields[1], `\040`, " ")))
		if slices.ContainsFunc(n.folders(), func(dir string) bool { return store.IsWithin(resolve(host, dir), point) }) {
			points = append(points, point)
		}
	}
	return points
}

func (n node) checkFilesystems(host *sdk.Host, mounts mounttable.Table) sdk.Status {
	for _, point := range n.expectedMounts(host) {
		if resolved := resolve(host, point); mounts.Containing(resolved).Mountpoint != resolved {
			return sdk.Waiting("a filesystem to be mounted at %s", point)
		}
	}
	if home := mounts.Containing(resolve(host, homeDir)); mounttable.HasOption(home, "ro") ||
		mounttable.HasOption(home, "noexec") {
		return sdk.Waiting("%s to be writable and not noexec: Longhorn runs its engines from there", homeDir)
	}
	for _, dir := range []string{"/boot", "/lib/modules"} {
		// The runtime makes a missing one, if it can.
		dir = resolve(host, dir)
		if _, err := os.Stat(host.Path(dir)); err != nil && mounttable.HasOption(mounts.Containing(dir), "ro") {
			return sdk.Waiting("the folder %s, which Longhorn's pods mount: add it to the image, even empty", dir)
		}
	}
	status, taken := sdk.Ready(), map[[2]int]string{}
	for _, d := range n.disks() {
		mount := mounts.Containing(resolve(host, d.Path))
		device := [2]int{mount.Major, mount.Minor}
		switch {
		case mounttable.HasOption(mount, "ro") || mount.FSType == "tmpfs":
			return sdk.Waiting("%s to be on writable, persistent storage: it is on %s (%s, %s)",
				d.Path, mount.Mountpoint, mount.FSType, mount.Options)
		case taken[device] != "":
			return sdk.Waiting("%s to have a filesystem of its own: it shares one with %s", d.Path, taken[device])
		case mount.FSType != "ext4" && mount.FSType != "xfs":
			status = status.WithWarning("%s is on %s, and Longhorn supports only ext4 and XFS", d.Path, mount.FSType)
		}
		taken[device] = d.Path
	}
	return status
}

package backup

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/internal/datadisk"
	"keelson.dev/keelson/plugins/internal/mounttable"
	"keelson.dev/keelson/sdk"
)

// volumePatterns match the volumes of the local class, and those of k3s's own.
func volumePatterns() []string {
	return []string{"/var/lib/local-storage/*", datadisk.LocalStorage.Folder("*") + "/*", "/var/lib/rancher/k3s/storage/*"}
}

// findFolders returns what is to be backed up. Like all paths that restic sees, they include the host's Root.
func (n node) findFolders(ctx context.Context, host *sdk.Host) ([]string, error) {
	contributed, err := sdk.Contributed[sdk.BackupData](ctx, host, sdk.Backup)
	if err != nil {
		return nil, err
	}
	var folders []string
	for _, pattern := range slices.Concat(volumePatterns(), contributed.Paths, n.Folders) {
		matches, _ := filepath.Glob(host.Path(pattern)) // validated
		for _, match := range matches {
			name := path.Base(match)
			if name != path.Base(pattern) && (strings.HasPrefix(name, ".") || name == lostAndFound) {
				continue
			}
			if link, _ := os.Readlink(match); link != "" {
				match, _ = filepath.EvalSymlinks(match) // restic would save only the link
			}
			if info, err := os.Stat(match); err == nil && info.IsDir() {
				folders = append(folders, match)
			}
		}
	}
	slices.Sort(folders)
	return slices.Compact(folders), nil
}

// devicePath undoes [sdk.Host.Path].
func devicePath(host *sdk.Host, file string) string {
	return path.Join("/", strings.TrimPrefix(file, host.Path("/")))
}

// mountsOf returns the mount points of the other disks that have some of the folders.
func mountsOf(host *sdk.Host, folders []string) ([]string, error) {
	mounts, err := mounttable.Read(host)
	var points []string
	for _, folder := range folders {
		if point, separate := separateMount(mounts, devicePath(host, folder)); separate && !slices.Contains(points, point) {
			points = append(points, point)
		}
	}
	return points, err
}

// requireNoLoss refuses a backup that lacks a volume which the last one has and the cluster still counts on,
// as when a data disk has failed. Such backups would be restored in place of the whole ones, and in time replace them.
func requireNoLoss(ctx context.Context, host *sdk.Host, before, now []string) error {
	gone := slices.DeleteFunc(slices.Clone(before), func(folder string) bool { return slices.Contains(now, folder) })
	if len(gone) == 0 {
		return nil
	}
	volumes, err := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "PersistentVolume"})
	for _, volume := range volumes {
		folder := cmp.Or(volume.String("spec", "local", "path"), volume.String("spec", "hostPath", "path"))
		_, absent := os.Stat(host.Path(folder))
		if absent != nil && volume.String("status", "phase") == "Bound" && slices.Contains(gone, host.Path(folder)) {
			return fmt.Errorf(`the folder of %s is gone: bring its disk back, run "keelson backup restore %s", `+
				`or delete its claim`, volume.Ref(), folder)
		}
	}
	return err
}

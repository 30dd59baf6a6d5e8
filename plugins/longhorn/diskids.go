package longhorn

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"slices"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/plugins/internal/mounttable"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wellknown"
)

const (
	diskIDsAnnotation = wellknown.LonghornDisks
	// diskIDFile is what Longhorn writes to any folder that lacks it.
	diskIDFile = "longhorn-disk.cfg"
	disksKey   = "disks"
)

// seenDisk is a disk as this node finds it.
type seenDisk struct {
	ID    string `json:"id"`
	Mount string `json:"mount"`
}

// seenDisks are by folder.
type seenDisks map[string]seenDisk

func (n node) seeDisks(host *sdk.Host, mounts mounttable.Table) seenDisks {
	seen := seenDisks{}
	for _, d := range n.disks() {
		dir := resolve(host, d.Path)
		var file struct {
			ID string `json:"diskUUID"`
		}
		if text, err := os.ReadFile(host.Path(path.Join(dir, diskIDFile))); err == nil {
			_ = json.Unmarshal(text, &file) // Longhorn reports a damaged one
		}
		seen[d.Path] = seenDisk{ID: file.ID, Mount: mounts.Containing(dir).Mountpoint}
	}
	return seen
}

func (n node) diskIDFiles(host *sdk.Host) []string {
	var files []string
	for _, d := range n.disks() {
		files = append(files, path.Join(resolve(host, d.Path), diskIDFile))
	}
	return files
}

func (s seenDisks) annotation() string {
	ids := map[string]string{}
	for dir, disk := range s {
		if disk.ID != "" {
			ids[dir] = disk.ID
		}
	}
	text, _ := json.Marshal(ids) // plain data
	return string(text)
}

func rememberedDisks(ctx context.Context, host *sdk.Host) (seenDisks, error) {
	disks, err := addonkit.LoadState[seenDisks](ctx, host, disksKey)
	if err != nil {
		return nil, fmt.Errorf("read where the disks were mounted: %w", err)
	}
	return disks, nil
}

// checkStillMounted tells an unmounted disk from a replaced one where neither
// the board nor fstab names its mount point.
func (s seenDisks) checkStillMounted(before seenDisks, mounts mounttable.Table) sdk.Status {
	var statuses []sdk.Status
	for _, dir := range slices.Sorted(maps.Keys(s)) {
		if was := before[dir]; was.ID != "" && was.ID != s[dir].ID && mounts.Containing(was.Mount).Mountpoint != was.Mount {
			statuses = append(statuses, sdk.Waiting("a filesystem to be mounted at %s, where the disk %s was; "+
				"if that is permanently gone, give the disk another path", was.Mount, dir))
		}
	}
	return sdk.All(statuses...)
}

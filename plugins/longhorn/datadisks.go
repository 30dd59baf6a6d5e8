package longhorn

import (
	"context"
	"slices"

	"keelson.dev/keelson/plugins/internal/datadisk"
	"keelson.dev/keelson/sdk"
)

// withDataDisks adds the disks that the disks plugin hands to Longhorn. They take the place of the default folder,
// and come beside any that the board names. One that the board lists too keeps its tags and its reserve.
func (c config) withDataDisks(ctx context.Context, host *sdk.Host) (config, error) {
	handed, err := datadisk.Longhorn.Disks(ctx, host)
	if len(handed) > 0 && c.DataPath != homeDir {
		c.Disks = c.disks()
	}
	for _, diskName := range handed {
		dir := datadisk.Longhorn.Folder(diskName)
		c.Mounts = append(slices.Clip(c.Mounts), datadisk.MountPoint(diskName))
		if !slices.ContainsFunc(c.Disks, func(d disk) bool { return d.Path == dir }) {
			c.Disks = append(slices.Clip(c.Disks), disk{Path: dir})
		}
	}
	return c, err
}

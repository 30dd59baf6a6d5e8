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
	if err != nil || len(handed) == 0 {
		return c, err
	}
	held, err := heldBack(ctx, host, handed)
	handed = slices.DeleteFunc(handed, func(name string) bool { return held[datadisk.Longhorn.Folder(name)] })
	c.Disks = slices.DeleteFunc(slices.Clone(c.Disks), func(d disk) bool { return held[d.Path] })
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

// heldBack returns the folders of the disks that are new in a release on trial. The old release would not mount one,
// and so lose the replicas on it. And one that has to be wiped is not mounted before the commit.
func heldBack(ctx context.Context, host *sdk.Host, handed []string) (map[string]bool, error) {
	if onTrial, err := sdk.OnTrial(ctx, host.Facts); !onTrial || err != nil {
		return nil, err
	}
	offered, err := rememberedDisks(ctx, host)
	held := map[string]bool{}
	for _, name := range handed {
		dir := datadisk.Longhorn.Folder(name)
		_, known := offered[dir]
		held[dir] = !known
	}
	return held, err
}

// Package datadisk is how the disks plugin hands data disks to the plugins that store volumes on them.
package datadisk

import (
	"context"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/sdk"
)

// Dir contains a mount point for each data disk.
const Dir = "/var/lib/disks"

// capability takes contributions of handed.
const capability = "data-disks"

// Use says whom a disk is for.
type Use string

// The uses. Each but [None] is a plugin's name, and that of its folder on the disk.
const (
	LocalStorage Use = "local-storage"
	Longhorn     Use = "longhorn"
	None         Use = "none"
)

// handed has the names of the disks, by their use.
type handed map[Use][]string

// MountPoint returns where a disk is mounted.
func MountPoint(disk string) string { return path.Join(Dir, disk) }

// Folder returns the folder that the use has on a disk.
func (u Use) Folder(disk string) string { return path.Join(Dir, disk, string(u)) }

// Hand returns the contribution that gives a disk to the use.
func (u Use) Hand(disk string) sdk.Contribution { return sdk.Contribute(capability, handed{u: {disk}}) }

// Disks returns the sorted names of the disks that the config gives to the use. They may not be mounted.
func (u Use) Disks(ctx context.Context, host *sdk.Host) ([]string, error) {
	all, err := sdk.Contributed[handed](ctx, host, capability)
	return slices.Sorted(slices.Values(all[u])), err
}

// IsLocked says whether a folder is immutable, as a mount point is while its disk is not mounted.
func IsLocked(dir string) bool {
	var stat unix.Statx_t
	return unix.Statx(unix.AT_FDCWD, dir, 0, 0, &stat) == nil && stat.Attributes&unix.STATX_ATTR_IMMUTABLE != 0
}

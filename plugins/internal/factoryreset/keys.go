package factoryreset

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"

	"keelson.dev/keelson/plugins/internal/datadisk"
	"keelson.dev/keelson/plugins/internal/luks"
	"keelson.dev/keelson/plugins/internal/mounttable"
	"keelson.dev/keelson/sdk"
)

const machineIDFile = luks.MountPoint + "/machine-id"

// DestroyKeys makes all that is encrypted unreadable, even with the recovery key. The next boot formats it anew, and
// keeps only the machine's ID and the note.
func DestroyKeys(ctx context.Context, host *sdk.Host, note string) error {
	mounts, err := mounttable.Read(host)
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // a folder that stands for a device has none
		return err
	}
	partition, encrypted := luks.Partition(host, mounts)
	if !encrypted {
		return nil
	}
	for _, mount := range mounts {
		if disk, _ := luks.Under(host, *mount); disk != "" && path.Dir(mount.Mountpoint) == datadisk.Dir {
			if err := luks.At(host, disk).Destroy(ctx, nil); err != nil {
				return err
			}
		}
	}
	id, _ := os.ReadFile(host.Path(machineIDFile)) // a lost one is made anew
	// Last, since the record of the reset goes with it.
	return partition.Destroy(ctx, map[string]string{
		path.Base(machineIDFile): string(id), path.Base(luks.ResetNoteFile): note,
	})
}

package pods

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"keelson.dev/keelson/host/scheduler/progress"
)

// Where, below its own folder, the kubelet has a driver's volumes mounted.
const (
	podVolumes    = "/volumes/kubernetes.io~csi/"
	stagedVolumes = "/plugins/kubernetes.io/csi/"
)

// releaseVolumes writes out and unmounts the drivers' volumes while their
// storage still runs. A kubelet that starts has them mounted again.
func releaseVolumes(ctx context.Context, root string) error {
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) {
		below, inside := strings.CutPrefix(m.Mountpoint, strings.TrimSuffix(root, "/")+"/")
		return !inside || (!strings.Contains(below, podVolumes) && !strings.Contains(below, stagedVolumes)), false
	})
	if err != nil || len(mounts) == 0 {
		return err
	}
	progress.Report(ctx, fmt.Sprintf("unmounting volumes (%d)", len(mounts)), "volumes")
	ctx, cancel := context.WithTimeout(ctx, slack)
	defer cancel()
	// A path is listed twice where mounts are stacked or shared.
	var paths []string
	for _, m := range mounts {
		paths = append(paths, m.Mountpoint)
	}
	slices.Sort(paths)
	return each(slices.Compact(paths), func(path string) error {
		result := make(chan error, 1)
		go func() { result <- release(path) }() // dead storage may never answer
		select {
		case err := <-result:
			return err
		case <-ctx.Done():
			return fmt.Errorf("the volume at %s was not written out in %s", path, slack)
		}
	})
}

// release syncs first, because another mount may keep the file system open.
func release(path string) error {
	dir, err := os.Open(path)
	if err == nil {
		err = errors.Join(unix.Syncfs(int(dir.Fd())), dir.Close())
	}
	if err = errors.Join(err, unix.Unmount(path, unix.MNT_DETACH)); err != nil {
		return fmt.Errorf("release the volume at %s: %w", path, err)
	}
	return nil
}

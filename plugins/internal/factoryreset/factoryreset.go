// Package factoryreset finds and erases all that a device has stored, by the rules of [sdk.DeviceData].
// Package nodestate decides when.
package factoryreset

import (
	"context"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/internal/snapshots"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

const (
	// floatingAddressPod is among the image's own static pods, so its folder is not emptied.
	floatingAddressPod = "/etc/kubernetes/manifests/kube-vip.yaml"
	hostStateDir       = sdk.StateDir + "/state"
)

// LocateData saves where the device's data is, and returns the mount points of the filesystems that it is on.
func LocateData(ctx context.Context, host *sdk.Host, snapshotDir string) (mounts []string, err error) {
	_, data, dataErr := knownData(ctx, host)
	e, err := newEraser(host)
	if err := errors.Join(dataErr, err); err != nil {
		return nil, err
	}
	data = unite(data, provisionedData(ctx, host))
	return e.mountsOf(allPaths(host, data, snapshotDir)), store.WriteWithBackup(host, deviceDataFile, data)
}

// NotMounted returns those of the mount points at which nothing is mounted now.
func NotMounted(host *sdk.Host, points []string) []string {
	mounts, _ := readMountTable(host) // erasing reports it
	return slices.DeleteFunc(slices.Clone(points), func(point string) bool { return mounts.isPoint(host.Path(point)) })
}

// EraseFolders deletes folders of Keelson's own, but nothing that is mounted inside them.
func EraseFolders(host *sdk.Host, dirs []string) error {
	e, err := newEraser(host)
	if err != nil {
		return err
	}
	for _, dir := range dirs {
		if err := e.eraseWhole(dir); err != nil {
			return err
		}
	}
	return nil
}

func allPaths(host *sdk.Host, data sdk.DeviceData, snapshotDir string) []string {
	return slices.Concat(data.Paths, data.Logs, snapshots.Files(host, snapshotDir), []string{hostStateDir})
}

// EraseDevice erases all that the device has stored, and can be repeated. It returns what it has skipped,
// each with the reason. absent lists the mount points that did not come back after the reboot.
func EraseDevice(ctx context.Context, host *sdk.Host, snapshotDir string, absent []string) ([]string, error) {
	_, data, dataErr := knownData(ctx, host)
	e, err := newEraser(host)
	if err := errors.Join(dataErr, err); err != nil {
		return nil, err
	}
	for _, point := range absent {
		e.skip(host.Path(point), "not mounted")
	}
	if err := e.keepChangeFiles(); err != nil {
		return nil, err
	}
	// Each is discarded at once, before a file that is given room in advance, as the journal's is, takes its blocks.
	points := e.mountsOf(allPaths(host, data, snapshotDir))
	for _, erase := range []func() error{
		func() error { return e.eraseAll(data.Paths, e.remove) },
		func() error { return e.eraseAll(data.Logs, e.removeLogs) },
		// Last, since it takes the list of where the data is, and the drop-ins that may say so too.
		func() error { return e.eraseIdentity(snapshotDir) },
	} {
		if err := erase(); err != nil {
			return nil, err
		}
		e.discardFreed(points)
	}
	return e.skippedOutside(data), nil
}

// skippedOutside omits the mounts that were declared in their own right, and so were erased after all.
func (e *eraser) skippedOutside(data sdk.DeviceData) []string {
	declared := slices.Concat(data.Paths, data.Logs,
		[]string{snapshots.DefaultConfig().Dir, bootstrap.DropInDir, hostStateDir})
	return slices.DeleteFunc(slices.Clone(e.skipped), func(line string) bool {
		point, isMount := strings.CutSuffix(line, " (a mount)")
		return isMount && slices.Contains(declared, point)
	})
}

func (e *eraser) keepChangeFiles() error {
	pattern, err := e.resolve(sdk.StateDir + "/*")
	if pattern != "" && err == nil {
		e.kept, err = filepath.Glob(pattern + "/change.json*")
	}
	return err
}

// eraseIdentity erases the snapshots and all of [sdk.StateDir] but the file that tracks the reset.
// Of a configured folder it takes only the snapshots, since that may contain other files.
func (e *eraser) eraseIdentity(snapshotDir string) error {
	// The two folders come by name as well, since either may be a mount.
	last := []string{floatingAddressPod, bootstrap.DropInDir + "/*", hostStateDir + "/*", sdk.StateDir + "/*"}
	for _, doomed := range slices.Concat(snapshots.Files(e.host, snapshotDir), last) {
		if err := e.eraseWhole(doomed); err != nil {
			return err
		}
	}
	return nil
}

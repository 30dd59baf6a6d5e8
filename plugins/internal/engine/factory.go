package engine

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
)

const (
	// floatingAddressPod is among the image's own static pods, so its folder is not emptied.
	floatingAddressPod = "/etc/kubernetes/manifests/kube-vip.yaml"
	hostStateDir       = sdk.StateDir + "/state"
	// startAfresh is the change that follows a factory reset, whose boot still has the old name and config.
	startAfresh = "start afresh"
	// mountsWithin is ample for a disk to be checked and mounted. One that has died must not strand the device.
	mountsWithin = 5 * time.Minute
)

// ResetComponents are those that a factory reset needs, given the engine's own data.
func (c *Changer) ResetComponents(own sdk.DeviceData) []sdk.Component {
	hold := Planner(c.planHold).Component("factory-reset-hold")
	hold.Apply = nil // the boot waits for it, and it only looks
	hold.Before = []string{sdk.Runtime}
	// It waits for the API only to keep its write out of the first boot's way.
	remember := c.UnlessChanging(planRememberData)
	return []sdk.Component{hold, {
		Name: sdk.FactoryReset, After: []string{sdk.KubernetesAPI}, BestEffort: true,
		Contributions: []sdk.Contribution{own.Contribution()}, Apply: remember.Apply, Check: remember.Check,
	}}
}

// planHold keeps containerd from starting on a store that is being erased.
func (c *Changer) planHold(ctx context.Context, host *sdk.Host) (Step, error) {
	pending, _ := c.Pending(ctx, host) // the component that carries changes out reports a damaged one
	if pending != nil && (pending.Factory || pending.Why == startAfresh) {
		return Step{Status: sdk.Waiting("the factory reset to finish")}, nil
	}
	return Done(), nil
}

// RecordReset is [Disk.Record] for a reset. It notes where the device's data is while
// that can be seen: a plain reset leaves the data, and erases the objects that name it.
func (c *Changer) RecordReset(ctx context.Context, host *sdk.Host, change Change) error {
	if err := c.RequireNoChange(host); err != nil {
		return err
	}
	_, data, dataErr := knownData(ctx, host)
	e, err := newEraser(host)
	if err := errors.Join(dataErr, err); err != nil {
		return err
	}
	data = unite(data, provisionedData(ctx, host))
	if err := WriteWithSpare(host, deviceDataFile, data); err != nil {
		return err
	}
	if change.Factory {
		change.Mounts = e.mountsOf(allPaths(host, data, change))
		// containerd runs even where no pod does.
		if err := c.needReboot(host); err != nil {
			return err
		}
	}
	return c.Record(host, change)
}

func allPaths(host *sdk.Host, data sdk.DeviceData, change Change) []string {
	return slices.Concat(data.Paths, data.Logs, snapshotFiles(host, change.Snapshots), []string{hostStateDir})
}

// planFactoryReset is the last part, and starts over after a power cut.
func (c *Changer) planFactoryReset(ctx context.Context, host *sdk.Host, change Change) Step {
	mounts, _ := readMountTable(host) // erasing reports it
	absent := slices.DeleteFunc(slices.Clone(change.Mounts), func(point string) bool {
		return mounts.isPoint(host.Path(point))
	})
	if len(absent) > 0 && time.Since(c.Started) < mountsWithin {
		return Await("a filesystem to be mounted at %s, to erase its data, for at most %s", absent[0], mountsWithin)
	}
	return Mend(func() error {
		if err := c.eraseDevice(ctx, host, change, absent); err != nil {
			return fmt.Errorf("erase the device's data: %w", err)
		}
		return nil
	}, "to %s, it has yet to erase the device's data", change.Why)
}

func (c *Changer) eraseDevice(ctx context.Context, host *sdk.Host, change Change, absent []string) error {
	_, data, dataErr := knownData(ctx, host)
	e, err := newEraser(host)
	if err := errors.Join(dataErr, err); err != nil {
		return err
	}
	for _, point := range absent {
		e.leave(host.Path(point), "not mounted")
	}
	if err := e.spareChanges(); err != nil {
		return err
	}
	// Each is discarded at once, before a file that is given room in advance, as the journal's is, takes its blocks.
	points := e.mountsOf(allPaths(host, data, change))
	for _, erase := range []func() error{
		func() error { return e.eraseAll(data.Paths, e.remove) },
		func() error { return e.eraseAll(data.Logs, e.removeLogs) },
		// Last, since it takes the record of where the data is, and the drop-ins that may say so too.
		func() error { return e.eraseIdentity(change.Snapshots) },
	} {
		if err := erase(); err != nil {
			return err
		}
		e.discardFreed(points)
	}
	next := Change{Why: startAfresh}
	if left := e.leftOutside(data); len(left) > 0 {
		next.Note = "the factory reset passed over " + strings.Join(left, ", ")
	}
	// First, or a Keelson that was killed in between would go on under the old name.
	if err := c.needReboot(host); err != nil {
		return err
	}
	return WriteWithSpare(host, c.ChangeFile(), next)
}

// leftOutside omits the mounts that were declared in their own right, and so were erased after all.
func (e *eraser) leftOutside(data sdk.DeviceData) []string {
	declared := slices.Concat(data.Paths, data.Logs, []string{DefaultSnapshots().Dir, bootstrap.DropInDir, hostStateDir})
	return slices.DeleteFunc(slices.Clone(e.left), func(line string) bool {
		point, isMount := strings.CutSuffix(line, " (a mount)")
		return isMount && slices.Contains(declared, point)
	})
}

// EraseIdentity does the part of a factory reset that needs no plugin's word: it erases
// the snapshots and all of [sdk.StateDir] but the record of the reset. Of a configured
// folder it takes only the snapshots, since that may hold other files.
func EraseIdentity(host *sdk.Host, snapshotDir string) error {
	e, err := newEraser(host)
	if err != nil {
		return err
	}
	if err := e.spareChanges(); err != nil {
		return err
	}
	return e.eraseIdentity(snapshotDir)
}

func (e *eraser) spareChanges() error {
	pattern, err := e.resolve(sdk.StateDir + "/*")
	if pattern != "" && err == nil {
		e.spared, err = filepath.Glob(pattern + "/change.json*")
	}
	return err
}

func (e *eraser) eraseIdentity(snapshotDir string) error {
	// The two folders come by name as well, since either may be a mount.
	last := []string{floatingAddressPod, bootstrap.DropInDir + "/*", hostStateDir + "/*", sdk.StateDir + "/*"}
	for _, doomed := range slices.Concat(snapshotFiles(e.host, snapshotDir), last) {
		if err := e.eraseWhole(doomed); err != nil {
			return err
		}
	}
	return nil
}

// snapshotFiles lists what Keelson has written to the configured folder and to the default one.
func snapshotFiles(host *sdk.Host, configured string) []string {
	var files []string
	for _, dir := range snapshotDirs(configured) {
		files = append(append(files, ownNames(host, dir)...), path.Join(dir, unfinishedDir))
	}
	return files
}

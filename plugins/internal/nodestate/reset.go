package nodestate

import (
	"context"
	"fmt"
	"path"
	"strings"
	"time"

	"keelson.dev/keelson/plugins/internal/factoryreset"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
)

const (
	resetLabel = "reset"
	// startAfresh is the change that follows a factory reset, whose boot still has the old name and config.
	startAfresh = "start afresh"
	// mountsWithin is ample for a disk to be checked and mounted. One that has died must not strand the device.
	mountsWithin = 5 * time.Minute
)

// ResetOptions says how far a reset goes.
type ResetOptions struct {
	// Factory also erases all else that the device has stored: see [sdk.DeviceData].
	Factory bool
	// Force goes ahead though the node's peers do not show that they can do without it.
	Force bool
}

// Change is the reset as a change.
func (o ResetOptions) Change() Change {
	return Change{Why: "reset the node", Backup: resetLabel, Erase: true, Factory: o.Factory}
}

// ResetComponents are those that a factory reset needs, given the engine's own data.
func (c *Changer) ResetComponents(own sdk.DeviceData) []sdk.Component {
	block := plan.Planner(c.planBlockRuntime).Component("factory-reset-hold")
	block.Apply = nil // the boot waits for it, and it only looks
	block.Before = []string{sdk.Runtime}
	// It waits for the API only to keep its write out of the first boot's way.
	remember := c.UnlessChanging(factoryreset.PlanRememberData)
	return []sdk.Component{block, {
		Name: sdk.FactoryReset, After: []string{sdk.KubernetesAPI}, BestEffort: true,
		Contributions: []sdk.Contribution{own.Contribution()}, Apply: remember.Apply, Check: remember.Check,
	}}
}

// planBlockRuntime keeps containerd from starting on a store that is being erased.
func (c *Changer) planBlockRuntime(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	pending, _ := c.Pending(ctx, host) // the component that carries changes out reports a damaged one
	if pending != nil && (pending.Factory || pending.Why == startAfresh) {
		return plan.Report(sdk.Waiting("the factory reset to finish")), nil
	}
	return plan.Done(), nil
}

// RecordReset is [Disk.Record] for a reset. It notes where the device's data is while
// that can be seen: a plain reset leaves the data, and erases the objects that name it.
func (c *Changer) RecordReset(ctx context.Context, host *sdk.Host, change Change) error {
	if err := c.RequireNoChange(host); err != nil {
		return err
	}
	mounts, err := factoryreset.LocateData(ctx, host, change.Snapshots)
	if err != nil {
		return err
	}
	if change.Factory {
		change.Mounts = mounts
		// containerd runs even where no pod does.
		if err := c.needReboot(host); err != nil {
			return err
		}
	}
	return c.Record(host, change)
}

// planFactoryReset is the last part, and starts over after a power cut.
func (c *Changer) planFactoryReset(ctx context.Context, host *sdk.Host, change Change) plan.Step {
	absent := factoryreset.NotMounted(host, change.Mounts)
	if len(absent) > 0 && time.Since(c.Started) < mountsWithin {
		return plan.Await("a filesystem to be mounted at %s, to erase its data, for at most %s", absent[0], mountsWithin)
	}
	return plan.Fix(func() error {
		if err := c.eraseDevice(ctx, host, change, absent); err != nil {
			return fmt.Errorf("erase the device's data: %w", err)
		}
		return nil
	}, "to %s, it has yet to erase the device's data", change.Why)
}

func (c *Changer) eraseDevice(ctx context.Context, host *sdk.Host, change Change, absent []string) error {
	skipped, err := factoryreset.EraseDevice(ctx, host, change.Snapshots, absent)
	if err != nil {
		return err
	}
	next := Change{Why: startAfresh}
	if len(skipped) > 0 {
		next.Note = "the factory reset passed over " + strings.Join(skipped, ", ")
	}
	if err := factoryreset.DestroyKeys(ctx, host, next.Note); err != nil {
		return err
	}
	// First, or a Keelson that was killed in between would go on under the old name.
	if err := c.needReboot(host); err != nil {
		return err
	}
	return store.WriteWithBackup(host, c.ChangeFile(), next)
}

// eraseBackups erases the backup folders that a reset has made or, given all, every one.
func (d Disk) eraseBackups(host *sdk.Host, all bool) error {
	var doomed []string
	for dir := range d.State {
		if all {
			doomed = append(doomed, path.Join(dir, BackupDir))
		} else {
			doomed = append(doomed, path.Join(dir, BackupDir, resetLabel))
		}
	}
	if err := factoryreset.EraseFolders(host, doomed); err != nil {
		return err
	}
	return store.Erase(host, d.leftFile(), d.trialFile())
}

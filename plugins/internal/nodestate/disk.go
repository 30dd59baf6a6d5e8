package nodestate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"time"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

// BackupDir is beside the files that it takes, since each folder may be a mount of its
// own. The dot hides it from the kubelet.
const BackupDir = ".set-aside"

// Standalone labels the state that a node had before it joined another cluster.
const Standalone = "standalone"

// Disk is where an engine keeps a node's part in a cluster.
type Disk struct {
	// Engine names the engine's own folders, in [sdk.StateDir] and [sdk.RunDir].
	Engine string
	// Service is the one that runs pods.
	Service string
	// Program is what messages call the service, if not by its name.
	Program string
	// State lists all that ties the node to one cluster, by folder.
	State map[string][]string
	// Data, if set, is the path in State without which a state in a backup folder is not worth bringing back.
	Data string
}

func (d Disk) own(name string) string { return path.Join(sdk.StateDir, d.Engine, name) }

// ChangeFile contains the [Change] that is under way.
func (d Disk) ChangeFile() string { return d.own("change.json") }

// UsedDropInDir contains the drop-ins that are no longer in use.
func (d Disk) UsedDropInDir() string { return d.own("drop-ins") }

func (d Disk) noteFile() string { return d.own("warning") }

// leftFile keeps a node that has left a cluster from founding a rival, until it is reset.
func (d Disk) leftFile() string { return d.own("left") }

// HasLeft says whether the node has left a cluster since it was last reset.
func (d Disk) HasLeft(host *sdk.Host) (bool, error) { return store.Exists(host, d.leftFile()) }

// trialFile lasts from the backup of the standalone state until the node is a member.
func (d Disk) trialFile() string { return d.own("join-on-trial") }

func (d Disk) inUseFile() string { return path.Join(sdk.RunDir, d.Engine, "in-use") }

// Pending returns the change that is under way, or nil.
func (d Disk) Pending(ctx context.Context, host *sdk.Host) (*Change, error) {
	return store.ReadWithBackup[*Change](ctx, host, d.ChangeFile())
}

// Record writes down a new change, unless one is pending.
func (d Disk) Record(host *sdk.Host, c Change) error {
	if err := d.RequireNoChange(host); err != nil {
		return err
	}
	return store.WriteWithBackup(host, d.ChangeFile(), c)
}

// RequireNoChange refuses while a change is under way.
func (d Disk) RequireNoChange(host *sdk.Host) error {
	pending, err := store.Exists(host, d.ChangeFile())
	if pending {
		return errors.New(`another change is under way: "keelson status" shows it`)
	}
	return err
}

// Begin is the step that records a change.
func (d Disk) Begin(host *sdk.Host, c Change) plan.Step {
	return plan.Fix(func() error { return d.Record(host, c) }, "it has to %s", c.Why)
}

// UnlessChanging has a planner wait while a change is pending.
func (d Disk) UnlessChanging(p plan.Planner) plan.Planner {
	return func(ctx context.Context, host *sdk.Host) (plan.Step, error) {
		if pending, err := d.Pending(ctx, host); pending != nil || err != nil {
			return plan.Report(sdk.Waiting("the node's state to be replaced")), err
		}
		return p(ctx, host)
	}
}

// MarkInUse notes that from now on, in this boot, pods may run on the node's state.
func (d Disk) MarkInUse(ctx context.Context, host *sdk.Host) error {
	if err := d.needReboot(host); err != nil {
		return err
	}
	if pending, err := d.Pending(ctx, host); pending == nil {
		return err
	}
	return errors.New("the node's state is about to be replaced")
}

func (d Disk) needReboot(host *sdk.Host) error { return host.WriteFile(d.inUseFile(), nil, 0o600) }

// InUse says whether it takes a reboot to replace the state.
func (d Disk) InUse(host *sdk.Host) bool {
	found, err := store.Exists(host, d.inUseFile())
	return found || err != nil
}

// IsIdle says that no pod has run in this boot, that no change is under way, and that the node has left no cluster.
func (d Disk) IsIdle(ctx context.Context, host *sdk.Host) (bool, error) {
	watchErr := host.Watch.Paths(ctx, d.inUseFile(), d.leftFile())
	pending, pendingErr := d.Pending(ctx, host)
	left, leftErr := d.HasLeft(host)
	return pending == nil && !left && !d.InUse(host), errors.Join(watchErr, pendingErr, leftErr)
}

// DatedLabel makes a label for a backup folder.
func DatedLabel(reason string) string {
	return fmt.Sprintf("%s-%s", reason, time.Now().UTC().Format("20060102T150405.000Z"))
}

// HasBackup says whether there is a backup folder with this label.
func (d Disk) HasBackup(host *sdk.Host, label string) bool {
	if d.Data != "" {
		found, _ := store.Exists(host, path.Join(path.Dir(d.Data), BackupDir, label, path.Base(d.Data)))
		return found
	}
	for dir := range d.State {
		if found, _ := store.Exists(host, path.Join(dir, BackupDir, label)); found {
			return true
		}
	}
	return false
}

func (d Disk) moveToBackup(ctx context.Context, host *sdk.Host, label string) error {
	if service, err := host.Services.Status(ctx, d.Service); err == nil && service.Running {
		return sdk.Permanent(fmt.Errorf("%s runs, though Keelson has not started it: disable its service and reboot",
			cmp.Or(d.Program, d.Service)))
	}
	for dir, names := range d.State {
		for _, name := range names {
			from, to := path.Join(dir, name), path.Join(dir, BackupDir, label, name)
			if err := store.MoveIfPresent(host.Path(from), host.Path(to)); err != nil {
				return err
			}
		}
	}
	if label == Standalone {
		return host.WriteFile(d.trialFile(), nil, 0o600)
	}
	return nil
}

func (d Disk) bringBack(host *sdk.Host, label string) error {
	for dir, names := range d.State {
		saved := host.Path(path.Join(dir, BackupDir, label))
		for _, name := range names {
			if err := store.MoveIfPresent(filepath.Join(saved, name), host.Path(path.Join(dir, name))); err != nil {
				return err
			}
		}
		if err := durable.Remove(saved); err != nil {
			return err
		}
	}
	return d.KeepJoin(host)
}

// JoinMayRollBack says whether a join that fails may be rolled back. One that has once succeeded never is.
func (d Disk) JoinMayRollBack(host *sdk.Host) bool {
	found, _ := store.Exists(host, d.trialFile())
	return found && d.HasBackup(host, Standalone)
}

// KeepJoin keeps the node from going back by itself to the cluster that it had before.
func (d Disk) KeepJoin(host *sdk.Host) error { return store.Erase(host, d.trialFile()) }

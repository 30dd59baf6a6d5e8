// Package nodestate replaces the files that tie a node to a cluster, for a join, a departure, a restore or a reset.
// A [Change] is first written down, and then carried out part by part early in a boot, when no pod runs.
package nodestate

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/bootstrap"
	"keelson.dev/keelson/sdk/private/durable"
)

// Change replaces the node's cluster state. It is carried out early in a boot,
// when no pod runs and nothing is mounted. Each part can be repeated, and is
// struck from the stored Change once it is done, in the order of the fields.
type Change struct {
	// Why follows "to".
	Why string `json:"why"`
	// DropIn has the site's drop-in moved away.
	DropIn bool `json:"dropIn,omitempty"`
	// Rejoin has etcd's data moved to a backup folder, for the member to be rebuilt from its peers.
	Rejoin bool `json:"rejoin,omitempty"`
	// Survivor has the node's own database staged for Restore.
	Survivor bool `json:"survivor,omitempty"`
	// Backup is the label of the backup folder to move the present state to.
	Backup string `json:"aside,omitempty"`
	// BringBack is the label of a state to bring back.
	BringBack string `json:"back,omitempty"`
	// Restore puts what is staged in place.
	Restore bool `json:"restore,omitempty"`
	// Erase deletes what a reset has moved to a backup folder, and Factory all else too.
	Erase   bool `json:"erase,omitempty"`
	Factory bool `json:"factory,omitempty"`
	// Snapshots is the configured folder, for Factory.
	Snapshots string `json:"snapshots,omitempty"`
	// Mounts contained the device's data when Factory was asked for.
	Mounts []string `json:"mounts,omitempty"`
	// Left notes that the node has left a cluster, and is not to found one.
	Left bool `json:"left,omitempty"`
	// Note is shown as a warning afterwards.
	Note string `json:"note,omitempty"`
}

// Changer carries changes out. Its functions do the parts that are an engine's own.
type Changer struct {
	Disk
	Site bootstrap.Site
	// Started is when the config took effect, for the waits that have a limit.
	Started time.Time
	// StagedDir contains what a restore puts in place.
	StagedDir string
	// Forget, if set, runs once the state is in its backup folder.
	Forget func(ctx context.Context, host *sdk.Host) error
	// PrepareRejoin moves etcd's data away, and keeps what the node needs to join again.
	PrepareRejoin func(ctx context.Context, host *sdk.Host) error
	// StageOwn copies the node's own database to StagedDir.
	StageOwn func(host *sdk.Host) error
	// Install puts what is staged in place.
	Install func(ctx context.Context, host *sdk.Host) error

	rebooting atomic.Bool
}

// First carries out any change that is pending, and otherwise asks next.
func (c *Changer) First(next plan.Planner) plan.Planner {
	return func(ctx context.Context, host *sdk.Host) (plan.Step, error) {
		if pending, err := c.Pending(ctx, host); err != nil {
			return plan.Step{}, err
		} else if pending != nil {
			return c.Plan(ctx, host, *pending), nil
		}
		step, err := next(ctx, host)
		if note, _ := os.ReadFile(host.Path(c.noteFile())); len(note) > 0 {
			step.Status = step.Status.WithWarning("%s; delete %s to clear this warning", note, c.noteFile())
		}
		return step, err
	}
}

// Plan returns the next part of a change.
func (c *Changer) Plan(ctx context.Context, host *sdk.Host, change Change) plan.Step {
	if c.rebooting.Load() {
		return plan.Report(sdk.Waiting("the reboot, to %s", change.Why))
	}
	rest := change
	part := func(what string, do func() error) plan.Step {
		return plan.Fix(func() error {
			if err := do(); err != nil {
				return fmt.Errorf("%s: %w", what, err)
			}
			return store.WriteWithBackup(host, c.ChangeFile(), rest)
		}, "to %s, it has yet to %s", change.Why, what)
	}
	switch {
	case change.DropIn:
		rest.DropIn = false
		return part("move the drop-in away", func() error { return c.moveDropIns(host) })
	case c.InUse(host):
		return plan.Fix(func() error { return c.reboot(ctx, host, change.Why) }, "to %s, it has yet to reboot", change.Why)
	case change.Rejoin:
		rest.Rejoin = false
		return part("move etcd's data to a backup folder", func() error { return c.PrepareRejoin(ctx, host) })
	case change.Survivor:
		rest.Survivor = false
		return part("copy etcd's database", func() error { return c.StageOwn(host) })
	case change.Backup != "":
		rest.Backup = ""
		return part("move the present state to a backup folder", func() error {
			if err := c.moveToBackup(ctx, host, change.Backup); err != nil || c.Forget == nil {
				return err
			}
			return c.Forget(ctx, host)
		})
	case change.BringBack != "":
		rest.BringBack = ""
		return part("bring back the saved state", func() error { return c.bringBack(host, change.BringBack) })
	case change.Restore:
		rest.Restore = false
		return part("put the restored data in place", func() error { return c.Install(ctx, host) })
	case change.Erase:
		rest.Erase = false
		return part("erase the old state", func() error { return c.eraseBackups(host, change.Factory) })
	case change.Factory:
		return c.planFactoryReset(ctx, host, change)
	}
	return plan.Fix(func() error { return c.finish(host, change) }, "it has done all to %s", change.Why)
}

func (c *Changer) reboot(ctx context.Context, host *sdk.Host, why string) error {
	err := host.Power.Reboot(ctx, "to "+why)
	c.rebooting.Store(err == nil)
	return err
}

func (c *Changer) finish(host *sdk.Host, change Change) error {
	err := errors.Join(durable.Remove(host.Path(c.noteFile())), os.RemoveAll(host.Path(c.StagedDir)))
	if err == nil && change.Note != "" {
		err = host.WriteFile(c.noteFile(), []byte(change.Note), 0o600)
	}
	if err == nil && change.Left {
		err = host.WriteFile(c.leftFile(), nil, 0o600)
	}
	if err != nil {
		return err
	}
	return store.RemoveWithBackup(host, c.ChangeFile())
}

// DropIns finds the device's own files that contain the site's CA.
func (c *Changer) DropIns(host *sdk.Host) []string {
	lines := strings.Fields(c.Site.CA)
	files, _ := filepath.Glob(host.Path(bootstrap.DropInDir + "/*.toml"))
	return slices.DeleteFunc(files, func(file string) bool {
		content, _ := os.ReadFile(file)
		return len(lines) == 0 ||
			slices.ContainsFunc(lines, func(line string) bool { return !strings.Contains(string(content), line) })
	})
}

// moveDropIns asks for a reboot first, which also takes up the config without them.
func (c *Changer) moveDropIns(host *sdk.Host) error {
	for _, file := range c.DropIns(host) {
		if err := c.needReboot(host); err != nil {
			return err
		}
		if err := store.MoveIfPresent(file, host.Path(path.Join(c.UsedDropInDir(), filepath.Base(file)))); err != nil {
			return err
		}
	}
	return nil
}

// Stagger delays a member's boot by site.start_delay, but not a reload.
func (c *Changer) Stagger(host *sdk.Host) plan.Step {
	if left := c.Site.StartDelay - time.Since(c.Started); left > 0 && !c.InUse(host) {
		return plan.Report(sdk.Waiting("the start delay to pass: site.start_delay is %s",
			c.Site.StartDelay).WithRecheck(left))
	}
	return plan.Done()
}

// Departure ends the node's membership, and brings back the cluster that it had before, if any.
func (d Disk) Departure(host *sdk.Host) Change {
	change := Change{Why: "leave the cluster", DropIn: true, Backup: DatedLabel("left"), Left: true}
	if d.HasBackup(host, Standalone) {
		change.BringBack = Standalone
	}
	return change
}

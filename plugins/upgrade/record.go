package upgrade

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/upgrade"
)

const (
	recordKey = "record"
	// maxFailures bounds the record, and the status.
	maxFailures = 20
)

// record is what the plugin remembers. The releases in both slots read and
// write it, so a field never changes its meaning, and a new one must bear being
// dropped by the older release.
type record struct {
	goal
	// Drained and Armed are set before the deed, so that it can be undone.
	Drained bool `json:"drained,omitempty"`
	Armed   bool `json:"armed,omitempty"`
	// Images names the container images of each slot.
	Images map[slot][]string `json:"images,omitempty"`
	Failed []upgrade.Failure `json:"failed,omitempty"`
}

// goal is the latest order, and how far it has come.
type goal struct {
	Order upgrade.Order `json:"order"`
	// OrderedIn is the boot in which the order was last given.
	OrderedIn string `json:"orderedIn,omitempty"`
	// Phase is where it goes on, if it is Paused.
	Phase  upgrade.Phase `json:"phase"`
	Paused bool          `json:"paused,omitempty"`
	Reason string        `json:"reason,omitempty"`
	// Slot holds the release, which has this version of Kubernetes.
	Slot       slot   `json:"slot,omitempty"`
	Kubernetes string `json:"kubernetes,omitempty"`
	// Steps are as in [upgrade.Release].
	Steps []string `json:"steps,omitempty"`
	// AccessBroken means that logs or exec did not work before the first trial.
	AccessBroken bool `json:"accessBroken,omitempty"`
	// Trials have been arranged so far, the last in this boot and with this limit.
	Trials int           `json:"trials,omitempty"`
	BootID string        `json:"bootID,omitempty"`
	Limit  time.Duration `json:"limit,omitempty"`
}

func load(ctx context.Context, host *sdk.Host) (record, error) {
	r := record{goal: goal{Phase: upgrade.Idle}}
	text, err := host.State.Get(ctx, recordKey)
	if err == nil {
		err = json.Unmarshal(text, &r)
	}
	if err != nil && !errors.Is(err, sdk.ErrNotFound) {
		return record{}, fmt.Errorf("read the record of upgrades: %w", err)
	}
	return r, nil
}

// change reports whether edit made a difference, which is then on disk.
func (r *record) change(ctx context.Context, host *sdk.Host, edit func(*record) error) (changed bool, err error) {
	before, _ := json.Marshal(r) // it is plain data
	if err := edit(r); err != nil {
		return false, err
	}
	after, _ := json.Marshal(r)
	if slices.Equal(before, after) {
		return false, nil
	}
	if err := host.State.Put(ctx, recordKey, after); err != nil {
		return true, fmt.Errorf("save the record of upgrades: %w", err)
	}
	return true, nil
}

func (g *goal) in(phases ...upgrade.Phase) bool { return slices.Contains(phases, g.Phase) }

func (g *goal) enter(phase upgrade.Phase, reason string) { g.Phase, g.Reason = phase, reason }

// preparing covers all that comes before the boot order changes, and switching the rest.
func (g *goal) preparing() bool {
	return g.in(upgrade.Downloading, upgrade.Writing, upgrade.Staged, upgrade.Draining, upgrade.Held)
}

func (g *goal) switching() bool { return g.in(upgrade.Rebooting, upgrade.Trial) }

// lapsed means that a program's leave to reboot is from an earlier boot. It was
// for that moment, such as a maintenance window, and the program has to give it again.
func (g *goal) lapsed(bootID string) bool {
	return g.preparing() && g.Order.By != "" && !g.Order.StageOnly && g.OrderedIn != bootID
}

// stageOnly withdraws the leave to reboot.
func (g *goal) stageOnly() {
	if g.Order.StageOnly = true; g.in(upgrade.Draining, upgrade.Held) {
		g.enter(upgrade.Staged, "")
	}
}

// pending says whether there is anything to do.
func (r *record) pending() bool {
	resting := r.Paused || (r.in(upgrade.Staged) && r.Order.StageOnly)
	return r.Drained || r.Armed || r.switching() || (r.preparing() && !resting)
}

func (r *record) failure(version string) (upgrade.Failure, bool) {
	for _, failure := range r.Failed {
		if failure.Version == version {
			return failure, true
		}
	}
	return upgrade.Failure{}, false
}

// distrusts says whether the slot was written and has not been committed since.
func (r *record) distrusts(b boot) bool {
	_, failed := r.failure(b.release.Version)
	return failed || (r.Slot == b.slot && !r.in(upgrade.Committed))
}

func (r *record) forgive() {
	r.Failed = slices.DeleteFunc(r.Failed, func(f upgrade.Failure) bool { return f.Version == r.Order.Version })
}

func (r *record) fail(reason string) {
	r.enter(upgrade.FellBack, reason)
	r.forgive()
	r.Failed = append(r.Failed, upgrade.Failure{Version: r.Order.Version, Reason: reason, Retry: r.Order.Retry})
	r.Failed = r.Failed[max(0, len(r.Failed)-maxFailures):]
}

// face keeps the record from claiming a release that someone has since replaced.
func (r *record) face(running upgrade.Release) {
	if r.in(upgrade.Committed) && r.Order.Version != running.Version {
		r.goal = goal{Phase: upgrade.Idle}
	}
}

func (r *record) status() upgrade.Status {
	status := upgrade.Status{Version: r.Order.Version, Retry: r.Order.Retry, By: r.Order.By, Phase: r.Phase, Reason: r.Reason, Failed: r.Failed}
	if r.Paused {
		status.Phase, status.Reason = upgrade.Paused, ""
	}
	return status
}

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
	stateKey = "record"
	// maxFailures bounds the state, and the status.
	maxFailures = 20
)

// state is the stored upgrade state. The releases in both slots read and write
// it, so a field never changes its meaning, and the older release may drop a new one.
type state struct {
	goal
	// Drained and Armed are set before the drain and the change of boot order, so that both can be undone.
	Drained bool `json:"drained,omitempty"`
	Armed   bool `json:"armed,omitempty"`
	// Images names the container images of each slot.
	Images map[slot][]string `json:"images,omitempty"`
	Failed []upgrade.Failure `json:"failed,omitempty"`
	// Slots describes those that are known to have a whole release. A release that would not keep it true drops it.
	Slots map[slot]contents `json:"slots,omitempty"`
}

// goal is the latest request, and how far it has come.
type goal struct {
	Request upgrade.Order `json:"order"`
	// RequestedIn is the boot in which the request was last made.
	RequestedIn string `json:"orderedIn,omitempty"`
	// Phase is where it resumes, if it is Paused.
	Phase  upgrade.Phase `json:"phase"`
	Paused bool          `json:"paused,omitempty"`
	Reason string        `json:"reason,omitempty"`
	// Slot contains the release, which has this version of Kubernetes.
	Slot       slot   `json:"slot,omitempty"`
	Kubernetes string `json:"kubernetes,omitempty"`
	// Steps are as in [upgrade.Release].
	Steps []string `json:"steps,omitempty"`
	// AccessBroken means that logs or exec did not work before the first trial.
	AccessBroken bool `json:"accessBroken,omitempty"`
	// Trials counts those so far. The last was set up in the boot BootID, with the time Limit.
	Trials int           `json:"trials,omitempty"`
	BootID string        `json:"bootID,omitempty"`
	Limit  time.Duration `json:"limit,omitempty"`
}

func loadState(ctx context.Context, host *sdk.Host) (state, error) {
	s := state{goal: goal{Phase: upgrade.Idle}}
	text, err := host.State.Get(ctx, stateKey)
	if err == nil {
		err = json.Unmarshal(text, &s)
	}
	if err != nil && !errors.Is(err, sdk.ErrNotFound) {
		return state{}, fmt.Errorf("read the upgrade state: %w", err)
	}
	return s, nil
}

// change reports whether edit made a difference, which is then on disk.
func (s *state) change(ctx context.Context, host *sdk.Host, edit func(*state) error) (changed bool, err error) {
	before, _ := json.Marshal(s) // it is plain data
	if err := edit(s); err != nil {
		return false, err
	}
	after, _ := json.Marshal(s)
	if slices.Equal(before, after) {
		return false, nil
	}
	if err := host.State.Put(ctx, stateKey, after); err != nil {
		return true, fmt.Errorf("save the upgrade state: %w", err)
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

// permissionExpired means that a program allowed the drain and reboot, but the node has restarted
// since. Its maintenance window may have closed, so the program has to ask again.
func (g *goal) permissionExpired(bootID string) bool {
	return g.preparing() && g.Request.By != "" && !g.Request.StageOnly && g.RequestedIn != bootID
}

// stageOnly withdraws the permission to drain and reboot.
func (g *goal) stageOnly() {
	if g.Request.StageOnly = true; g.in(upgrade.Draining, upgrade.Held) {
		g.enter(upgrade.Staged, "")
	}
}

// pending says whether there is anything to do.
func (s *state) pending() bool {
	waiting := s.Paused || (s.in(upgrade.Staged) && s.Request.StageOnly)
	return s.Drained || s.Armed || s.switching() || (s.preparing() && !waiting)
}

func (s *state) failure(version string) (upgrade.Failure, bool) {
	for _, failure := range s.Failed {
		if failure.Version == version {
			return failure, true
		}
	}
	return upgrade.Failure{}, false
}

// isUncommitted says whether the slot was written and has not been committed since.
func (s *state) isUncommitted(b boot) bool {
	_, failed := s.failure(b.release.Version)
	return failed || (s.Slot == b.slot && !s.in(upgrade.Committed))
}

func (s *state) clearFailure() {
	s.Failed = slices.DeleteFunc(s.Failed, func(f upgrade.Failure) bool { return f.Version == s.Request.Version })
}

func (s *state) fail(reason string) {
	s.enter(upgrade.FellBack, reason)
	s.clearFailure()
	s.Failed = append(s.Failed, upgrade.Failure{Version: s.Request.Version, Reason: reason, Retry: s.Request.Retry})
	s.Failed = s.Failed[max(0, len(s.Failed)-maxFailures):]
}

// dropIfReplaced drops a committed request whose release someone has since replaced.
func (s *state) dropIfReplaced(running upgrade.Release) {
	if s.in(upgrade.Committed) && s.Request.Version != running.Version {
		s.goal = goal{Phase: upgrade.Idle}
	}
}

func (s *state) status() upgrade.Status {
	status := upgrade.Status{
		Version: s.Request.Version, Retry: s.Request.Retry, By: s.Request.By,
		Phase: s.Phase, Reason: s.Reason, Failed: s.Failed,
	}
	if s.Paused {
		status.Phase, status.Reason = upgrade.Paused, ""
	}
	return status
}

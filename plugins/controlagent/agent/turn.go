package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"keelson.dev/keelson/plugins/controlagent/osupgrade"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/socket"
)

// byPrefix marks the host's request as an OSUpgrade's.
const byPrefix = osupgrade.Kind + " "

// stuckAfter is how many looks a failure has to last, which is about half a
// minute. Components fail in passing while the API server is replaced.
const stuckAfter = 15

// turn is this node's turn in one rollout.
type turn struct {
	*Agent
	rollout *osupgrade.Rollout
	entry   osupgrade.Entry
}

// take does what is due, and returns the node's entry if it has anything to tell.
func (t turn) take(ctx context.Context) (entry osupgrade.Entry, tells bool) {
	if t.entry.Phase == osupgrade.Pending {
		// The host hears nothing until this claim has come back from the API.
		return t.in(osupgrade.Starting, ""), !t.standingBy()
	}
	entry, err := t.advance(ctx)
	switch {
	case err == nil:
		return entry, true
	case t.rollout.Halted():
		return t.entry, false
	case errors.Is(err, socket.ErrNoAnswer) && slices.Contains([]upgrade.Phase{upgrade.Draining, upgrade.Rebooting}, upgrade.Phase(t.entry.Phase)):
		// At shutdown the host stops before the pods do.
		return t.in(osupgrade.Phase(upgrade.Rebooting), ""), true
	}
	return t.in(osupgrade.Held, err.Error()), true
}

func (t turn) standingBy() bool { return t.rollout.Spec.Paused || t.rollout.Behind != "" }

func (t turn) in(phase osupgrade.Phase, reason string) osupgrade.Entry {
	return osupgrade.Entry{Name: t.Node, Phase: phase, Reason: reason}
}

func (t turn) advance(ctx context.Context) (osupgrade.Entry, error) {
	status, err := t.Host.Status(ctx)
	if err != nil {
		return t.entry, err
	}
	version := t.rollout.Spec.Version
	switch {
	case pastRecall(status) && status.Version == version:
		return t.report(status), nil
	case status.Running == version && !pastRecall(status):
		return t.settle(ctx)
	case t.rollout.Halted(), t.entry.Failed() && t.standingBy():
		return t.entry, nil
	case pastRecall(status), underWay(status) && !ours(status):
		return t.in(osupgrade.Held, fmt.Sprintf("waiting for another upgrade of this node to end (%s)", status)), nil
	case t.standingBy():
		return t.pause(ctx, status)
	}
	return t.start(ctx, status)
}

// settle waits for what follows the commit, such as Kubernetes' own upgrade.
func (t turn) settle(ctx context.Context) (osupgrade.Entry, error) {
	device, err := t.Host.Device(ctx)
	if err != nil {
		return t.entry, err
	}
	noted := t.notes[t.rollout.UID]
	if noted.failing++; !device.Failing {
		noted.failing = 0
	}
	refused := osupgrade.Phase(upgrade.Refused)
	switch {
	case t.rollout.Successor != "" && (t.entry.Phase == osupgrade.Stuck || t.entry.Phase == refused):
		// A rollout that has failed holds up no other, and does not bring its release back afterwards.
		return t.in(refused, "it was stuck, and has given way to OSUpgrade "+t.rollout.Successor), nil
	case device.OnTrial:
		return t.in(osupgrade.Settling, "waiting for the commit to take effect"), nil
	case device.Ready:
		return t.in(osupgrade.Succeeded, ""), nil
	case device.AsBefore:
		return t.in(osupgrade.Succeeded, "as before this release, "+device.Summary), nil
	case noted.failing >= stuckAfter, device.Failing && t.entry.Phase == osupgrade.Stuck:
		return t.in(osupgrade.Stuck, device.Summary), nil
	default:
		return t.in(osupgrade.Settling, device.Summary), nil
	}
}

func (t turn) pause(ctx context.Context, status upgrade.Status) (_ osupgrade.Entry, err error) {
	if underWay(status) && status.Phase != upgrade.Paused {
		if status, err = t.Host.Pause(ctx); pastRecall(status) {
			return t.report(status), nil
		}
	}
	return t.in(osupgrade.Paused, ""), err
}

func (t turn) start(ctx context.Context, status upgrade.Status) (osupgrade.Entry, error) {
	spec := t.rollout.Spec
	hold := t.rollout.Closed(time.Now())
	// A drain may itself unsettle other nodes for a moment, as their pods move.
	if status.Phase != upgrade.Draining {
		hold = cmp.Or(hold, t.rollout.Casualty())
	}
	image, err := t.image(ctx)
	switch {
	case errors.Is(err, errNotListed):
		return t.in(osupgrade.Phase(upgrade.Refused), err.Error()), nil
	case err != nil && hold != "" && staged(status, spec.Version):
		// The host may still have leave to reboot, and without an image no request can withdraw it.
		_, pausing := t.Host.Pause(ctx)
		return t.entry, errors.Join(err, pausing)
	case err != nil:
		return t.entry, err
	}
	request := upgrade.Request{
		Version: spec.Version, URL: image.URL, SHA256: image.SHA256, Signature: image.Signature,
		AllowStop: spec.AllowStop, StageOnly: hold != "" || !staged(status, spec.Version), By: byPrefix + t.rollout.Name,
	}
	if spec.Retry > 0 {
		request.Retry = strconv.Itoa(spec.Retry)
	}
	if status, err = t.Host.Start(ctx, request); err != nil {
		return t.entry, err
	}
	entry := t.report(status)
	if status.Phase == upgrade.Staged {
		entry.Reason = cmp.Or(hold, entry.Reason)
	}
	return entry, nil
}

// report turns the host's status into this node's entry.
func (t turn) report(status upgrade.Status) osupgrade.Entry {
	version := t.rollout.Spec.Version
	if status.Version == version && status.Phase != upgrade.Committed {
		return osupgrade.Entry{Name: t.Node, Phase: osupgrade.Phase(status.Phase), Progress: status.Progress, Reason: status.Reason}
	}
	for _, failure := range slices.Backward(status.Failed) {
		if failure.Version == version {
			return t.in(osupgrade.Phase(upgrade.FellBack), failure.Reason)
		}
	}
	return t.in(osupgrade.Held, "the node has not taken up the request: "+status.String())
}

// release withdraws the request of an OSUpgrade that is gone, or no longer wants this node.
func (a *Agent) release(ctx context.Context) error {
	if a.released {
		return nil
	}
	status, err := a.Host.Status(ctx)
	if err != nil {
		return fmt.Errorf("ask whether the node has a request to withdraw: %w", err)
	}
	if underWay(status) && ours(status) {
		a.Log.Info("withdrawing the request", "by", status.By)
		if _, err := a.Host.Cancel(ctx); err != nil {
			return err
		}
	}
	a.released = true
	return nil
}

// staged reports whether the release is in its slot. Leave to go on is given
// only then: one from before a long download would be out of date.
func staged(status upgrade.Status, version string) bool {
	return status.Version == version && slices.Contains([]upgrade.Phase{upgrade.Staged, upgrade.Held, upgrade.Draining}, status.Phase)
}

func ours(status upgrade.Status) bool { return strings.HasPrefix(status.By, byPrefix) }

// pastRecall reports whether the boot order has changed, and the outcome is open.
func pastRecall(status upgrade.Status) bool {
	return status.Phase == upgrade.Rebooting || status.Phase == upgrade.Trial
}

// underWay reports whether the host has a request that can still be withdrawn.
func underWay(status upgrade.Status) bool {
	return !pastRecall(status) && !status.Phase.Failed() && status.Phase != upgrade.Idle && status.Phase != upgrade.Committed
}

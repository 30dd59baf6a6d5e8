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

// stuckAfter is how many polls a failure has to last, which is about half a
// minute. Components fail briefly while the API server is replaced.
const stuckAfter = 15

// nodeUpgrade is one rollout's upgrade of this node, while it is the current node.
type nodeUpgrade struct {
	*Agent
	rollout *osupgrade.Rollout
	entry   osupgrade.Entry
}

// step takes the next step, and returns the node's entry if there is one to publish.
func (u nodeUpgrade) step(ctx context.Context) (entry osupgrade.Entry, publish bool) {
	if u.entry.Phase == osupgrade.Pending {
		// The host hears nothing until this claim has come back from the API.
		return u.in(osupgrade.Starting, ""), !u.mustWait()
	}
	entry, err := u.advance(ctx)
	last := upgrade.Phase(u.entry.Phase)
	switch {
	case err == nil:
		return entry, true
	case u.rollout.Halted():
		return u.entry, false
	case errors.Is(err, socket.ErrNoAnswer) && (last == upgrade.Draining || last == upgrade.Rebooting):
		// At shutdown the host stops before the pods do.
		return u.in(osupgrade.Phase(upgrade.Rebooting), ""), true
	}
	return u.in(osupgrade.Held, err.Error()), true
}

func (u nodeUpgrade) mustWait() bool { return u.rollout.Spec.Paused || u.rollout.Behind != "" }

func (u nodeUpgrade) in(phase osupgrade.Phase, reason string) osupgrade.Entry {
	return osupgrade.Entry{Name: u.Node, Phase: phase, Reason: reason}
}

func (u nodeUpgrade) advance(ctx context.Context) (osupgrade.Entry, error) {
	status, err := u.Host.Status(ctx)
	if err != nil {
		return u.entry, err
	}
	version := u.rollout.Spec.Version
	switch {
	case switching(status) && status.Version == version:
		return u.report(status), nil
	case status.Running == version && !switching(status):
		return u.settle(ctx)
	case u.rollout.Halted(), u.entry.Failed() && u.mustWait():
		return u.entry, nil
	case switching(status), underWay(status) && !ours(status):
		return u.in(osupgrade.Held, fmt.Sprintf("waiting for another upgrade of this node to end (%s)", status)), nil
	case u.mustWait():
		return u.pause(ctx, status)
	}
	return u.start(ctx, status)
}

// settle waits for what follows the commit, such as Kubernetes' own upgrade.
func (u nodeUpgrade) settle(ctx context.Context) (osupgrade.Entry, error) {
	device, err := u.Host.Device(ctx)
	if err != nil {
		return u.entry, err
	}
	noted := u.notes[u.rollout.UID]
	if noted.failing++; !device.Failing {
		noted.failing = 0
	}
	refused := osupgrade.Phase(upgrade.Refused)
	switch {
	case u.rollout.Successor != "" && (u.entry.Phase == osupgrade.Stuck || u.entry.Phase == refused):
		// A rollout that has failed blocks no other, and does not bring its release back afterwards.
		return u.in(refused, "it was stuck, and has given way to OSUpgrade "+u.rollout.Successor), nil
	case device.OnTrial:
		return u.in(osupgrade.Settling, "waiting for the commit to take effect"), nil
	case device.Ready:
		return u.in(osupgrade.Succeeded, ""), nil
	case device.AsBefore:
		return u.in(osupgrade.Succeeded, "as before this release, "+device.Summary), nil
	case noted.failing >= stuckAfter, device.Failing && u.entry.Phase == osupgrade.Stuck:
		return u.in(osupgrade.Stuck, device.Summary), nil
	default:
		return u.in(osupgrade.Settling, device.Summary), nil
	}
}

func (u nodeUpgrade) pause(ctx context.Context, status upgrade.Status) (_ osupgrade.Entry, err error) {
	if underWay(status) && status.Phase != upgrade.Paused {
		if status, err = u.Host.Pause(ctx); switching(status) {
			return u.report(status), nil
		}
	}
	return u.in(osupgrade.Paused, ""), err
}

func (u nodeUpgrade) start(ctx context.Context, status upgrade.Status) (osupgrade.Entry, error) {
	spec := u.rollout.Spec
	blocker := u.rollout.Closed(time.Now())
	// A drain may itself unsettle other nodes for a moment, as their pods move.
	if status.Phase != upgrade.Draining {
		blocker = cmp.Or(blocker, u.rollout.UnreadyNode())
	}
	image, err := u.image(ctx)
	switch {
	case errors.Is(err, errNotListed):
		return u.in(osupgrade.Phase(upgrade.Refused), err.Error()), nil
	case err != nil && blocker != "" && staged(status, spec.Version):
		// The host may still have permission to reboot, and without an image no request can withdraw it.
		_, pausing := u.Host.Pause(ctx)
		return u.entry, errors.Join(err, pausing)
	case err != nil:
		return u.entry, err
	}
	request := upgrade.Request{
		Version: spec.Version, URL: image.URL, SHA256: image.SHA256, Signature: image.Signature,
		AllowStop: spec.AllowStop, StageOnly: blocker != "" || !staged(status, spec.Version), By: byPrefix + u.rollout.Name,
		AllowMetered: spec.AllowMetered,
	}
	if spec.Retry > 0 {
		request.Retry = strconv.Itoa(spec.Retry)
	}
	if status, err = u.Host.Start(ctx, request); err != nil {
		return u.entry, err
	}
	entry := u.report(status)
	if status.Phase == upgrade.Staged {
		entry.Reason = cmp.Or(blocker, entry.Reason)
	}
	return entry, nil
}

// report turns the host's status into this node's entry.
func (u nodeUpgrade) report(status upgrade.Status) osupgrade.Entry {
	version := u.rollout.Spec.Version
	if status.Version == version && status.Phase != upgrade.Committed {
		return osupgrade.Entry{
			Name: u.Node, Phase: osupgrade.Phase(status.Phase), Progress: status.Progress, Reason: status.Reason,
		}
	}
	for _, failure := range slices.Backward(status.Failed) {
		if failure.Version == version {
			return u.in(osupgrade.Phase(upgrade.FellBack), failure.Reason)
		}
	}
	return u.in(osupgrade.Held, "the node has not taken up the request: "+status.String())
}

// withdrawRequest cancels the request of an OSUpgrade that is gone, or no longer wants this node.
func (a *Agent) withdrawRequest(ctx context.Context) error {
	if a.withdrawn {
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
	a.withdrawn = true
	return nil
}

// staged reports whether the release is in its slot. Only then is the reboot
// allowed: a permission from before a long download would be out of date.
func staged(status upgrade.Status, version string) bool {
	return status.Version == version &&
		slices.Contains([]upgrade.Phase{upgrade.Staged, upgrade.Held, upgrade.Draining}, status.Phase)
}

func ours(status upgrade.Status) bool { return strings.HasPrefix(status.By, byPrefix) }

// switching reports whether the boot order has changed, and the outcome is open.
func switching(status upgrade.Status) bool {
	return status.Phase == upgrade.Rebooting || status.Phase == upgrade.Trial
}

// underWay reports whether the host has a request that can still be withdrawn.
func underWay(status upgrade.Status) bool {
	return !switching(status) && !status.Phase.Failed() &&
		status.Phase != upgrade.Idle && status.Phase != upgrade.Committed
}

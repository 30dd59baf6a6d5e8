package scope

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"sync"
	"time"

	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// Rollout reports on the components that provide a capability. A change to any of them calls the reader again.
func (c *Coordinator) Rollout(ctx context.Context, v *running.View, capability string) (wellknown.Rollout, error) {
	all := wellknown.Rollout{Message: "keelson has yet to read it"}
	found := false
	for _, node := range v.Graph.Nodes {
		if !node.Offers(capability) {
			continue
		}
		one, err := component{c, v, node}.rollout(ctx)
		switch {
		case err != nil || one.Failure != "":
			return one, err
		case !found || (all.Ready && (!one.Ready || one.ReadyFor < all.ReadyFor)):
			all, found = one, true
		}
	}
	return all, nil
}

func (c component) rollout(ctx context.Context) (wellknown.Rollout, error) {
	name := c.node.Name
	switch {
	case c.node.Fault != "" && c.current(ctx).leading():
		return wellknown.Rollout{Applier: true, Failure: c.node.Fault, Excluded: true}, nil
	case !c.node.Live():
		return wellknown.Rollout{Message: name + " does not run here: " + cmp.Or(c.node.Fault, c.node.NotApplicable)}, nil
	case c.view.Overrides[name] != "":
		return wellknown.Rollout{Message: fmt.Sprintf("%s is %s", name, c.view.Overrides[name])}, nil
	}
	own, err := c.position(ctx)
	if err != nil {
		return wellknown.Rollout{}, err
	}
	// Before the status, since a component stops being ready before it changes its inventory.
	d, err := c.decide(ctx, name, own)
	if err != nil {
		return wellknown.Rollout{}, err
	}
	status, attempt := c.Running.Scheduler.Status(ctx, name), c.attempts.of(name, own.Stamp)
	switch {
	case d.part == differs:
		return wellknown.Rollout{Message: strings.Join(d.status.Warnings, "; ")}, nil
	case d.part == follows && status.State == scheduler.Ready:
		return wellknown.Rollout{Ready: true}, nil
	case d.part != applies:
	case status.State == scheduler.Ready && d.status.Ready:
		return wellknown.Rollout{Applier: true, Ready: true, ReadyFor: time.Since(status.Since)}, nil
	default:
		if failure := attempt.failure(status, c.node.Stall); failure != "" {
			return wellknown.Rollout{Applier: true, Failure: failure}, nil
		}
	}
	return wellknown.Rollout{Message: outstanding(name, status)}, nil
}

func outstanding(name string, status scheduler.Status) string {
	switch {
	case len(status.BlockedBy) > 0:
		return name + " waits for " + strings.Join(status.BlockedBy, ", ")
	case status.State == scheduler.Retrying:
		return name + " has failed, and is tried again: " + status.Failure
	case status.Message != "":
		return name + " waits for " + status.Message
	}
	return fmt.Sprintf("%s is %s", name, status.State)
}

// attempt is what this host has seen of one definition of a component. The scheduler's status may date from the
// time when the cluster still ran another, which is not this one's fault.
type attempt struct {
	stamp kube.Stamp
	// checked means that a Check has run under it. Until then, the status may be that of the definition before.
	checked bool
	// began is when it was first applied, and firstReady when it was first found ready. Either may be zero.
	began, firstReady time.Time
}

// failure is empty while there is hope.
func (a attempt) failure(status scheduler.Status, stall time.Duration) string {
	switch {
	case !a.checked, status.State.Satisfies(), status.State == scheduler.Blocked, status.State == scheduler.Stopped:
	case status.Failures > 0 && status.Permanent:
		return status.Failure
	case status.Failures > 0 && !a.began.IsZero() && status.FailedAt.Sub(a.began) >= stall:
		return status.Failure
	case !a.firstReady.IsZero() && time.Since(a.firstReady) >= stall:
		// A crash loop that is ready for moments never stalls.
		return strings.TrimSuffix("it does not stay ready, and waits for "+status.Message, ", and waits for ")
	}
	return ""
}

// attempts has the latest attempt at each component. It is safe for concurrent use.
type attempts struct{ byName sync.Map }

func (all *attempts) of(name string, stamp kube.Stamp) attempt {
	stored, _ := all.byName.Load(name)
	if latest, _ := stored.(attempt); latest.stamp == stamp {
		return latest
	}
	return attempt{stamp: stamp}
}

// noteApply and noteCheck are called from a component's Apply and Check, which never overlap.
func (all *attempts) noteApply(name string, stamp kube.Stamp) {
	if latest := all.of(name, stamp); latest.began.IsZero() {
		latest.began = time.Now()
		all.byName.Store(name, latest)
	}
}

func (all *attempts) noteCheck(name string, stamp kube.Stamp, ready bool) {
	latest := all.of(name, stamp)
	if latest.checked = true; ready && latest.firstReady.IsZero() {
		latest.firstReady = time.Now()
	}
	all.byName.Store(name, latest)
}

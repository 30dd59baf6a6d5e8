package upgrade

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/private/retry"
	"keelson.dev/keelson/sdk/upgrade"
)

const (
	// abortDelay follows a drain or a reboot that failed, so that the node is not
	// out of service most of the time, nor its flash written without a pause.
	abortDelay = 30 * time.Second
	// statusDelay lets "keelson upgrade", which polls, see the last phase of this boot.
	statusDelay = time.Second
)

func (j *job) outage() sdk.Outage {
	request := j.state.Request
	return sdk.Outage{
		Action: sdk.Upgrade, Reason: "release " + request.Version, AllowStop: request.AllowStop, Force: request.Force,
	}
}

// drain waits until nothing blocks the outage, and takes the node out of service.
func (j *job) drain(ctx context.Context) error {
	for backoff := newBackoff(); ; {
		blocker := cmp.Or(j.checkSkewNow(ctx), j.host.Downtime.Ask(ctx, j.outage()))
		if blocker == nil && j.unwritable {
			blocker = j.setBootOrder(ctx, 0) // or the drain would be for nothing again
		}
		if blocker == nil {
			break
		}
		if err := j.enter(ctx, upgrade.Held, oneLine(blocker)); err != nil {
			return err
		}
		j.report(ctx, 0, "")
		if err := backoff.Wait(ctx); err != nil {
			return err
		}
	}
	if err := j.awaitReadiness(ctx); err != nil {
		return err
	}
	accessBroken := j.role != sdk.Worker && j.checkKubeletAccess(ctx) != nil
	err := j.save(ctx, func(s *state) {
		s.Phase, s.Reason, s.Drained = upgrade.Draining, "", true
		if s.Trials == 0 { // a later one may come early in a boot
			s.AccessBroken = accessBroken
		}
	})
	if err != nil {
		return err
	}
	// An earlier trial's failure must be gone before this one is saved, or it would count against it.
	err = cmp.Or(durable.MkdirAll(j.host.Path(workDir), 0o700), durable.Remove(j.host.Path(failureFile)))
	if err == nil {
		err = j.host.Downtime.Drain(ctx, j.outage())
	}
	if err != nil {
		return j.abort(ctx, err)
	}
	return j.save(ctx, func(s *state) {
		s.Phase, s.Armed, s.BootID, s.Limit = upgrade.Rebooting, true, j.boot.id, j.config.Trial
		s.Drained = false // from here on, the next boot puts the node back in service
		s.Trials++
	})
}

// awaitReadiness gives a temporary fault, such as from another node's reboot, time to
// end: the trial does not require what is already broken when the drain begins.
func (j *job) awaitReadiness(ctx context.Context) error {
	for began := time.Now(); !j.state.Request.Force && time.Since(began) < j.config.Settle; {
		readiness, err := j.host.Facts.Readiness(ctx)
		if err != nil || readiness.Ready {
			return err
		}
		if err := j.enter(ctx, upgrade.Staged, ""); err != nil { // nothing blocks it now
			return err
		}
		j.report(ctx, 0, fmt.Sprintf("waiting up to %s for the device to be ready: %s",
			j.config.Settle, readiness.Reason))
		if err := retry.Sleep(ctx, trialPoll); err != nil {
			return err
		}
	}
	return nil
}

// reboot gives the other slot one try. Whatever ends that boot before the
// commit, the next one is of the release that is known to work.
func (j *job) reboot(ctx context.Context) error {
	j.report(ctx, 0, "")
	if !j.rebooting {
		err := j.setBootOrder(ctx, j.state.Limit)
		if err == nil {
			err = retry.Sleep(ctx, statusDelay)
		}
		if err == nil {
			err = j.host.Downtime.Reboot(ctx, j.outage())
		}
		if err != nil {
			_ = retry.Sleep(ctx, statusDelay) // if the shutdown has ended the call, it ends the step too
			return j.abort(ctx, err)
		}
		j.rebooting = true
	}
	<-ctx.Done()
	return ctx.Err()
}

// abort puts the node back in service, and waits before the next try.
func (j *job) abort(ctx context.Context, cause error) error {
	err := j.save(ctx, func(s *state) {
		if s.switching() {
			s.Trials--
		}
		s.Phase, s.Reason, s.Drained = upgrade.Held, oneLine(cause), true
	})
	if err == nil {
		err = j.undoPreparation(ctx)
	}
	if err != nil {
		return err
	}
	j.report(ctx, 0, "")
	return retry.Sleep(ctx, abortDelay)
}

// undoPreparation restores the boot order and ends the drain.
func (j *job) undoPreparation(ctx context.Context) error {
	variables, err := j.config.loader().read(ctx, j.host)
	if err == nil && j.state.Armed && variables[trialVariable] != "" {
		err = j.setBootOrder(ctx, 0)
	}
	if err == nil && j.state.Drained {
		err = j.host.Downtime.Abandon(ctx)
	}
	if err != nil {
		return err
	}
	return j.save(ctx, func(s *state) { s.Armed, s.Drained = false, false })
}

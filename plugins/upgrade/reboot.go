package upgrade

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/upgrade"
)

// respite follows a drain or a reboot that failed, so that the node is not
// out of service most of the time, nor its flash written without a pause.
const respite = 30 * time.Second

// glimpse lets whoever follows the status see the last phase of this boot.
const glimpse = 5 * upgrade.FollowPeriod

func (j *job) outage() sdk.Outage {
	order := j.record.Order
	return sdk.Outage{Action: sdk.Upgrade, Reason: "release " + order.Version, AllowStop: order.AllowStop, Force: order.Force}
}

// drain waits until nobody objects, and takes the node out of service.
func (j *job) drain(ctx context.Context) error {
	for retries := (pace{}); ; {
		objection := cmp.Or(j.checkSkewNow(ctx), j.host.Downtime.Ask(ctx, j.outage()))
		if objection == nil && j.unwritable {
			objection = j.setBootOrder(ctx, 0) // or the drain would be for nothing again
		}
		if objection == nil {
			break
		}
		if err := j.hold(ctx, objection); err != nil {
			return err
		}
		if err := retries.wait(ctx); err != nil {
			return err
		}
	}
	if err := j.letSettle(ctx); err != nil {
		return err
	}
	accessBroken := j.role != sdk.Worker && j.checkKubeletAccess(ctx) != nil
	err := j.save(ctx, func(r *record) {
		r.Phase, r.Reason, r.Drained = upgrade.Draining, "", true
		if r.Trials == 0 { // a later one may come early in a boot
			r.AccessBroken = accessBroken
		}
	})
	if err != nil {
		return err
	}
	// Once the trial is on record, any verdict is taken for its own.
	err = cmp.Or(durable.MkdirAll(j.host.Path(workDir), 0o700), durable.Remove(j.host.Path(verdictFile)))
	if err == nil {
		err = j.host.Downtime.Drain(ctx, j.outage())
	}
	if err != nil {
		return j.callOff(ctx, err)
	}
	return j.save(ctx, func(r *record) {
		r.Phase, r.Armed, r.BootID, r.Limit = upgrade.Rebooting, true, j.boot.id, j.config.Trial
		r.Drained = false // from here on, the next boot puts the node back in service
		r.Trials++
	})
}

// letSettle gives a passing fault, such as from another node's reboot, time to
// pass. The trial would not be held to what is broken when the drain begins.
func (j *job) letSettle(ctx context.Context) error {
	for began := time.Now(); !j.record.Order.Force && time.Since(began) < j.config.Settle; {
		readiness, err := j.host.Facts.Readiness(ctx)
		if err != nil || readiness.Ready {
			return err
		}
		if err := j.enter(ctx, upgrade.Staged, ""); err != nil { // no objection holds it now
			return err
		}
		j.report(ctx, 0, fmt.Sprintf("waiting up to %s for the device to be ready: %s",
			j.config.Settle, readiness.Reason))
		if err := sleep(ctx, trialPoll); err != nil {
			return err
		}
	}
	return nil
}

func (j *job) hold(ctx context.Context, objection error) error {
	err := j.enter(ctx, upgrade.Held, sentence(objection))
	j.report(ctx, 0, "")
	return err
}

// reboot gives the other slot one try. Whatever ends that boot before the
// commit, the next one is of the release that is known to work.
func (j *job) reboot(ctx context.Context) error {
	j.report(ctx, 0, "")
	if !j.rebooting {
		err := j.setBootOrder(ctx, j.record.Limit)
		if err == nil {
			err = sleep(ctx, glimpse)
		}
		if err == nil {
			err = j.host.Downtime.Reboot(ctx, j.outage())
		}
		if err != nil {
			_ = sleep(ctx, glimpse) // if the shutdown has ended the call, it ends the step too
			return j.callOff(ctx, err)
		}
		j.rebooting = true
	}
	<-ctx.Done()
	return ctx.Err()
}

// callOff puts everything back, and waits before the next try.
func (j *job) callOff(ctx context.Context, cause error) error {
	err := j.save(ctx, func(r *record) {
		if r.switching() {
			r.Trials--
		}
		r.Phase, r.Reason, r.Drained = upgrade.Held, sentence(cause), true
	})
	if err == nil {
		err = j.standDown(ctx)
	}
	if err != nil {
		return err
	}
	j.report(ctx, 0, "")
	return sleep(ctx, respite)
}

// standDown undoes what was done for a reboot.
func (j *job) standDown(ctx context.Context) error {
	variables, err := j.config.loader().read(ctx, j.host)
	if err == nil && j.record.Armed && variables[trialVariable] != "" {
		err = j.setBootOrder(ctx, 0)
	}
	if err == nil && j.record.Drained {
		err = j.host.Downtime.Abandon(ctx)
	}
	if err != nil {
		return err
	}
	return j.save(ctx, func(r *record) { r.Armed, r.Drained = false, false })
}

package upgrade

import (
	"context"
	"errors"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/retry"
	"keelson.dev/keelson/sdk/upgrade"
)

// workDir is persistent.
const workDir = sdk.StateDir + "/upgrade"

// errIdle ends the work, until the next request.
var errIdle = errors.New("there is nothing to do")

// job is one step of the work, with its own copy of the upgrade state.
type job struct {
	upgrader
	host  *sdk.Host
	state state
	boot  boot
}

// work runs steps until none is left. Each starts from only the upgrade state and the
// boot loader's environment, so the next boot can resume after a power cut anywhere.
func (u upgrader) work(ctx context.Context, host *sdk.Host) error {
	for {
		step, interrupt := context.WithCancel(ctx)
		j, err := u.begin(step, host, interrupt)
		if err == nil {
			err = j.step(step)
		}
		interrupted := step.Err() != nil
		interrupt()
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case errors.Is(err, errIdle):
			return nil
		case err != nil && !interrupted:
			u.mu.Lock()
			u.waiting = oneLine(err) // until the host tries again
			u.mu.Unlock()
			return err
		}
	}
}

func (u upgrader) begin(ctx context.Context, host *sdk.Host, interrupt context.CancelFunc) (*job, error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.interrupt, u.percent, u.waiting = interrupt, 0, ""
	s, err := loadState(ctx, host)
	return &job{upgrader: u, host: host, state: s}, err
}

func (j *job) step(ctx context.Context) (err error) {
	s := &j.state
	if j.boot, err = j.config.inspect(ctx, j.host); err != nil {
		return j.withoutSlots(ctx, err)
	}
	if j.boot.onTrial {
		return j.runTrial(ctx)
	}
	if err := j.cleanUp(); err != nil {
		return err
	}
	switch {
	case s.Request.Version == j.boot.release.Version && !s.in(upgrade.Idle, upgrade.Committed):
		return j.save(ctx, func(s *state) {
			s.goal = goal{Request: s.Request, Phase: upgrade.Committed}
			s.clearFailure()
			if has, known := j.runningContents(); known {
				has.Committed = true
				s.Slots[j.boot.slot] = has
			}
		})
	case s.switching() && s.BootID == j.boot.id:
		return j.reboot(ctx)
	case s.switching():
		return j.recordFallback(ctx)
	case s.permissionExpired(j.boot.id):
		return j.save(ctx, (*state).stageOnly)
	case s.Armed || s.Drained:
		return j.undoPreparation(ctx)
	case !s.pending():
		return errIdle
	case s.in(upgrade.Downloading):
		return j.download(ctx)
	case s.in(upgrade.Writing):
		return j.write(ctx)
	case s.Slot == j.boot.slot && s.Request.Rollback:
		return j.refuse(ctx, errors.New("someone has switched the slots since"))
	case s.Slot == j.boot.slot: // someone has switched the slots since
		return j.enter(ctx, upgrade.Downloading, "")
	}
	return j.drain(ctx)
}

// withoutSlots is the step on a device whose slots cannot be identified.
func (j *job) withoutSlots(ctx context.Context, cause error) error {
	switch s := &j.state; {
	case j.boot.onTrial:
		return errors.Join(cause, j.tellTimer(cause.Error()))
	case !s.pending():
		return errIdle
	case s.in(upgrade.Downloading) && !s.Armed && !s.Drained:
		return j.refuse(ctx, cause)
	}
	j.report(ctx, 0, cause.Error())
	return cause
}

// cleanUp cancels the trial timer after a commit, and removes a download that is no longer needed.
func (j *job) cleanUp() error {
	if j.boot.timed {
		if err := j.host.WriteFile(committedFile, nil, 0o600); err != nil {
			return err
		}
	}
	if j.state.in(upgrade.Downloading, upgrade.Writing) {
		return nil
	}
	return removeDownloads(j.host, &j.state)
}

// save fails if a request has come in since the step began.
func (j *job) save(ctx context.Context, edit func(*state)) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	if err := ctx.Err(); err != nil {
		return err
	}
	before := j.state.status().String()
	_, err := j.state.change(ctx, j.host, func(s *state) error {
		edit(s)
		return nil
	})
	if now := j.state.status().String(); err == nil && now != before {
		j.percent, j.waiting = 0, ""
		j.host.Log.Info("release " + now)
	}
	return err
}

func (j *job) enter(ctx context.Context, phase upgrade.Phase, reason string) error {
	return j.save(ctx, func(s *state) { s.enter(phase, reason) })
}

func (j *job) refuse(ctx context.Context, cause error) error {
	return j.enter(ctx, upgrade.Refused, oneLine(cause))
}

// newBackoff has a low maximum, so that the upgrade goes on soon after someone has fixed the cause.
func newBackoff() retry.Backoff {
	return retry.Backoff{First: 250 * time.Millisecond, Max: 30 * time.Second}
}

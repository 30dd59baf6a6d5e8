package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/retry"
	"keelson.dev/keelson/sdk/upgrade"
)

// What the plugin shares with the init system's timer.
const (
	timerProgram = "/usr/libexec/keelson/trial-timer"
	sharedDir    = "/run/keelson-trial"
	// committedFile cancels the timer.
	committedFile = sdk.CommittedFile
	// waitingFile says why there has been no commit. When the time is up, the
	// timer copies it to failureFile, for the old release to read.
	waitingFile = sharedDir + "/waiting"
	failureFile = workDir + "/verdict"

	trialPoll = 250 * time.Millisecond
)

// runTrial commits the running slot once the device has stayed ready.
func (j *job) runTrial(ctx context.Context) error {
	if j.boot.uncommitted {
		if err := j.setVariables(ctx, environment{slotVariable: string(j.boot.slot.other())}); err != nil {
			return err
		}
		j.boot.timed, j.boot.limit = true, j.config.Trial
	}
	ours := j.state.switching() && j.state.Slot == j.boot.slot
	if ours {
		if err := j.enter(ctx, upgrade.Trial, ""); err != nil {
			return err
		}
	}
	began, shown, lastBlocker := time.Now(), "", "nothing was wrong"
	for blockedAt, access := began, (accessCheck{}); ; {
		blocker, err := j.commitBlocker(ctx, ours)
		if err != nil {
			return err
		}
		if blocker == "" && (!ours || !j.accessAwaitsCommit(ctx)) {
			blocker = access.blocker(ctx, j)
		} else {
			access = accessCheck{}
		}
		if blocker == "" && time.Since(blockedAt) >= j.config.Settle {
			if err = j.setBootOrder(ctx, 0); err == nil {
				return nil
			}
			blocker = "it cannot be committed: " + oneLine(err)
		}
		waiting := blocker
		if blocker != "" {
			blockedAt, lastBlocker = time.Now(), blocker
		} else {
			waiting = fmt.Sprintf("it has been ready for less than %s; before that, %s", j.config.Settle, lastBlocker)
		}
		if waiting != shown {
			shown = waiting
			j.report(ctx, 0, waiting)
			_ = j.tellTimer(waiting) // it ends the trial all the same
		}
		// The timer began earlier. This is for a boot that lacks it.
		if j.boot.timed && time.Since(began) > j.boot.limit+min(j.boot.limit, time.Minute) {
			return j.fallBack(ctx, waiting)
		}
		if err := retry.Sleep(ctx, trialPoll); err != nil {
			return err
		}
	}
}

// commitBlocker says why the slot cannot be committed yet, or is empty.
func (j *job) commitBlocker(ctx context.Context, ours bool) (string, error) {
	if booted := j.boot.release.Version; ours && booted != j.state.Request.Version {
		return fmt.Sprintf("the system in slot %s calls itself release %s", j.boot.slot, booted), nil
	}
	readiness, err := j.host.Facts.Readiness(ctx)
	if readiness.Ready {
		return "", err
	}
	return cmp.Or(readiness.Reason, "the device is not ready"), err
}

// accessAwaitsCommit says whether logs and exec were broken, by an API server that only the commit replaces.
func (j *job) accessAwaitsCommit(ctx context.Context) bool {
	own, err := addon.ParseVersion(j.boot.release.Kubernetes)
	if !j.state.AccessBroken || err != nil {
		return false
	}
	api, known := j.apiVersion(ctx)
	return known && api.Compare(own) != 0
}

// accessCheck tries logs and exec until they work, once the device is otherwise ready.
type accessCheck struct {
	tried time.Time
	fault error
}

func (a *accessCheck) blocker(ctx context.Context, j *job) string {
	if a.tried.IsZero() || (a.fault != nil && time.Since(a.tried) >= time.Second) {
		a.fault, a.tried = j.checkKubeletAccess(ctx), time.Now()
	}
	if a.fault == nil {
		return ""
	}
	return oneLine(a.fault)
}

func (j *job) tellTimer(waiting string) error {
	return j.host.WriteFile(waitingFile, []byte(waiting), 0o600)
}

// fallBack asks no Guard: the node is not well, and still holds the cluster's lock.
func (j *job) fallBack(ctx context.Context, failure string) error {
	_ = j.host.WriteFile(failureFile, []byte(failure), 0o600) // without it, the trial counts as cut short
	if err := j.host.Power.Reboot(ctx, "falling back: "+failure); err != nil {
		return err
	}
	<-ctx.Done()
	return ctx.Err()
}

// recordFallback runs on the old release, after a trial. One that was cut short
// proves nothing, so the release gets another, by the same rules as the first.
func (j *job) recordFallback(ctx context.Context) error {
	failure, err := os.ReadFile(j.host.Path(failureFile))
	cutShort := errors.Is(err, fs.ErrNotExist)
	return j.save(ctx, func(s *state) {
		switch {
		case cutShort && s.Trials < j.config.Attempts:
			s.enter(upgrade.Staged, "")
		case cutShort:
			s.fail(fmt.Sprintf("each of its %d trials ended early: "+
				"it crashed or lost power, or the boot loader could not start it", s.Trials))
		case len(failure) == 0:
			s.fail(fmt.Sprintf("it was not ready within %s: Keelson, or its upgrade plugin, never started", s.Limit))
		default:
			s.fail(fmt.Sprintf("it was not ready within %s: %.1000s", s.Limit, failure))
		}
	})
}

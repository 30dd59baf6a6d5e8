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
	"keelson.dev/keelson/sdk/upgrade"
)

// What the plugin shares with the init system's timer.
const (
	timerProgram = "/usr/libexec/keelson/trial-timer"
	sharedDir    = "/run/keelson-trial"
	// committedFile calls the timer off.
	committedFile = sdk.CommittedFile
	// waitingFile says why there has been no commit. When the time is up, the
	// timer copies it to verdictFile, for the old release to read.
	waitingFile = sharedDir + "/waiting"
	verdictFile = workDir + "/verdict"

	trialPoll = 250 * time.Millisecond
)

// standTrial commits the running slot once the device has stayed ready.
func (j *job) standTrial(ctx context.Context) error {
	if j.boot.strayed {
		if err := j.setVariables(ctx, environment{slotVariable: string(j.boot.slot.other())}); err != nil {
			return err
		}
		j.boot.timed, j.boot.limit = true, j.config.Trial
	}
	ours := j.record.switching() && j.record.Slot == j.boot.slot
	if ours {
		if err := j.enter(ctx, upgrade.Trial, ""); err != nil {
			return err
		}
	}
	began, shown, lastDoubt := time.Now(), "", "nothing was amiss"
	for doubted, access := began, (accessCheck{}); ; {
		doubt, err := j.doubt(ctx, ours)
		if err != nil {
			return err
		}
		if doubt == "" && (!ours || !j.accessAwaitsCommit(ctx)) {
			doubt = access.doubt(ctx, j)
		} else {
			access = accessCheck{}
		}
		if doubt == "" && time.Since(doubted) >= j.config.Settle {
			if err = j.setBootOrder(ctx, 0); err == nil {
				return nil
			}
			doubt = "it cannot be committed: " + sentence(err)
		}
		waiting := doubt
		if doubt != "" {
			doubted, lastDoubt = time.Now(), doubt
		} else {
			waiting = fmt.Sprintf("it has been ready for less than %s; before that, %s", j.config.Settle, lastDoubt)
		}
		if waiting != shown {
			shown = waiting
			j.report(ctx, 0, waiting)
			_ = j.tellTimer(waiting) // it ends the trial all the same
		}
		// The timer began earlier. This is for a boot that lacks it.
		if j.boot.timed && time.Since(began) > j.boot.limit+min(j.boot.limit, time.Minute) {
			return j.giveUp(ctx, waiting)
		}
		if err := sleep(ctx, trialPoll); err != nil {
			return err
		}
	}
}

// doubt says why the slot does not deserve a commit, or nothing.
func (j *job) doubt(ctx context.Context, ours bool) (string, error) {
	if booted := j.boot.release.Version; ours && booted != j.record.Order.Version {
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
	if !j.record.AccessBroken || err != nil {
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

func (a *accessCheck) doubt(ctx context.Context, j *job) string {
	if a.tried.IsZero() || (a.fault != nil && time.Since(a.tried) >= time.Second) {
		a.fault, a.tried = j.checkKubeletAccess(ctx), time.Now()
	}
	if a.fault == nil {
		return ""
	}
	return sentence(a.fault)
}

func (j *job) tellTimer(waiting string) error {
	return j.host.WriteFile(waitingFile, []byte(waiting), 0o600)
}

// giveUp asks no Guard: the node is not well, and still holds the cluster's lock.
func (j *job) giveUp(ctx context.Context, verdict string) error {
	_ = j.host.WriteFile(verdictFile, []byte(verdict), 0o600) // without it, the trial counts as cut short
	if err := j.host.Power.Reboot(ctx, "falling back: "+verdict); err != nil {
		return err
	}
	<-ctx.Done()
	return ctx.Err()
}

// learnVerdict runs on the old release, after a trial. One that was cut short
// proves nothing, so the release gets another, by the same rules as the first.
func (j *job) learnVerdict(ctx context.Context) error {
	verdict, err := os.ReadFile(j.host.Path(verdictFile))
	cutShort := errors.Is(err, fs.ErrNotExist)
	return j.save(ctx, func(r *record) {
		switch {
		case cutShort && r.Trials < j.config.Attempts:
			r.enter(upgrade.Staged, "")
		case cutShort:
			r.fail(fmt.Sprintf("each of its %d trials ended early: it crashed or lost power, or the boot loader could not start it", r.Trials))
		case len(verdict) == 0:
			r.fail(fmt.Sprintf("it was not ready within %s: Keelson, or its upgrade plugin, never started", r.Limit))
		default:
			r.fail(fmt.Sprintf("it was not ready within %s: %.1000s", r.Limit, verdict))
		}
	})
}

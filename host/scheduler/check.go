package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/retry"
)

const (
	// CheckTimeout is generous for a call that only reads, on a board that is
	// busy booting.
	CheckTimeout = 30 * time.Second
	// recheckPeriod catches what no watch saw.
	recheckPeriod = 5 * time.Minute
	// minReadyPeriod keeps an idle device idle, whatever a Check asks for.
	minReadyPeriod = time.Second
	// maxAlignedPeriod leaves out rarer Checks, which are so many that they would make a burst.
	maxAlignedPeriod = time.Minute
	// minCheckGap coalesces a burst of changes into one Check.
	minCheckGap = 20 * time.Millisecond
	// maxCheckGap bounds the pause after a slow Check.
	maxCheckGap = time.Second
	// A component that is ready blocks nothing, so it pauses for a multiple of its
	// Check's time, within a longer bound. Dozens may be woken by the same change.
	readyGapFactor, maxReadyGap = 4, 30 * time.Second
	// A Check that returns an error may have failed before it could subscribe to
	// anything, so it is repeated, ever more slowly.
	firstErrorGap, maxErrorGap = 100 * time.Millisecond, 30 * time.Second
)

var errNoAnswer = errors.New("its Check gave no answer")

// checkTimer says when the next Check runs.
type checkTimer struct {
	next, earliest time.Time
	// errors counts the latest Checks in a row that returned an error.
	errors int
	// period is that of the last Check.
	period time.Duration
}

func (t *checkTimer) expedite() { t.next = t.earliest }

// schedule sets the time of the next Check. It leaves a gap as long as the Check
// took, so that a noisy source cannot keep a core busy.
func (t *checkTimer) schedule(task Task, began time.Time, wasReady bool, status sdk.Status, checkErr error) {
	now, period := time.Now(), recheckPeriod
	if checkErr != nil {
		delays := retry.Backoff{First: firstErrorGap, Max: maxErrorGap}
		period = delays.After(t.errors)
		t.errors++
	} else {
		t.errors = 0
		if status.Ready {
			period = cmp.Or(task.ReadyPeriod, period)
		}
		if status.RecheckIn > 0 {
			period = min(period, status.RecheckIn)
		}
		if status.Ready {
			period = max(period, minReadyPeriod)
		}
	}
	repeats := period == t.period
	if t.period = period; repeats && status.Ready && period <= maxAlignedPeriod {
		// Such Checks come in the same instant, so that an idle node's processes wake once for all.
		period = now.Truncate(period).Add(period).Sub(now)
	}
	gap := min(max(now.Sub(began), minCheckGap), maxCheckGap)
	if wasReady && (status.Ready || errors.Is(checkErr, errNoAnswer)) {
		gap = max(gap, min(readyGapFactor*now.Sub(began), maxReadyGap))
	}
	t.earliest, t.next = now.Add(gap), now.Add(max(period, gap))
}

func (w *worker) check(ctx context.Context, task Task) {
	began := time.Now()
	status, err := w.callCheck(ctx, task)
	w.checks.schedule(task, began, w.ready, status, err)
	if w.checkErr = err; err != nil || ctx.Err() != nil {
		return
	}
	w.seen = status
	switch {
	case status.Ready && (w.applied || task.Paused != ""):
		w.scheduler.publishOutputs(w, status.Outputs)
		w.becomeReady()
	case w.ready:
		w.log.Warn("no longer ready", "cause", status.Message)
		w.ready, w.due = false, true
		w.backoff.repair(time.Since(w.readySince), status.Message)
	case w.waiting() && status.Drifted && w.backoff.isNextStage(status.Message):
		w.log.Info("applying again", "because", status.Message)
		w.due = true
	case w.waiting() && status.Drifted:
		w.fail(errors.New(status.Message))
	case w.waiting():
		w.deadline.observe(w.log, status)
	}
}

// callCheck closes the old reads last, so that watches which both Checks use stay up.
func (w *worker) callCheck(ctx context.Context, task Task) (sdk.Status, error) {
	previous := w.readSet
	defer previous.Close()
	w.readSet = reads.NewSet(w.wake)
	ctx, cancel := context.WithTimeout(reads.With(ctx, w.readSet), CheckTimeout)
	defer cancel()
	defer w.beginCall(ctx)()
	status, err := task.Driver.Check(ctx)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("%w in %s", errNoAnswer, CheckTimeout)
	}
	return bounded(status, err)
}

func (w *worker) becomeReady() {
	if w.ready {
		return
	}
	// A paused task may be ready without this boot's Apply, which is then still due.
	w.ready, w.readySince, w.due = true, time.Now(), !w.applied
	w.backoff.succeed()
	w.gate = gate{expiredWaits: w.gate.expiredWaits}
	setOnce(&w.timeline.FirstReady)
	w.log.Info("ready")
}

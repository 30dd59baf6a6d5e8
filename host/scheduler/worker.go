package scheduler

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/sdk"
)

// worker applies and checks one task, on a goroutine of its own.
type worker struct {
	scheduler *Scheduler
	log       hclog.Logger
	stop      context.CancelFunc
	done      chan struct{}
	notified  chan struct{}
	// readsChanged is set when something that the last Check read has changed.
	readsChanged atomic.Bool
	// call is the latest call to the driver.
	call atomic.Pointer[call]

	// Guarded by the scheduler's lock.
	task    Task
	status  Status
	outputs map[string]string
	// inputs names the tasks whose outputs the last Apply read.
	inputs      map[string]bool
	outdated    bool
	cancelApply context.CancelFunc

	// The goroutine's own.
	round
	gate     gate
	readSet  *reads.Set
	timeline Status
}

// round is what a worker knows about one revision of its task.
type round struct {
	// due means that an Apply is wanted, once the gate and the backoff allow.
	due bool
	// attempted and applied say that an Apply has returned, and that one has succeeded.
	attempted, applied bool
	ready              bool
	readySince         time.Time
	// seen is the last Check's answer, and checkErr the error if the latest had none.
	seen     sdk.Status
	checkErr error
	checks   checkTimer
	deadline deadline
	backoff  backoff
}

func newWorker(s *Scheduler, task Task, stop context.CancelFunc) *worker {
	return &worker{
		scheduler: s, log: s.log.Named(task.Name), stop: stop,
		done: make(chan struct{}), notified: make(chan struct{}, 1),
		task: task, status: Status{State: Blocked, Since: time.Now()},
		round: round{due: true},
	}
}

func (w *worker) notify() {
	select {
	case w.notified <- struct{}{}:
	default:
	}
}

func (w *worker) wake() {
	w.readsChanged.Store(true)
	w.notify()
}

// updateTask and invalidate are called under the scheduler's lock.
func (w *worker) updateTask(task Task) {
	old := w.task
	w.task = task
	if task.Revision != old.Revision || task.Fault != old.Fault || task.NotApplicable != old.NotApplicable ||
		task.Stopped != old.Stopped {
		w.invalidate()
	}
	if task.Paused != "" && w.cancelApply != nil {
		w.cancelApply()
	}
	w.notify()
}

// invalidate withdraws readiness at once, so that nobody starts on, or is told
// of, a readiness that belongs to the old inputs.
func (w *worker) invalidate() {
	w.outdated = true
	if w.status.State.Satisfies() || w.status.State == Stopped {
		w.status.State, w.status.Since = Applying, time.Now()
		w.scheduler.states.Changed(w.task.Name)
		w.scheduler.announce()
	}
	if w.cancelApply != nil {
		w.cancelApply()
	}
	w.notify()
}

func (w *worker) run(ctx context.Context) {
	defer func() { w.readSet.Close() }()
	for ctx.Err() == nil {
		if next, again := w.step(ctx, w.takeTask()); !again {
			w.sleep(ctx, next)
		}
	}
}

func (w *worker) takeTask() Task {
	w.scheduler.mu.Lock()
	defer w.scheduler.mu.Unlock()
	if w.outdated {
		w.outdated, w.round = false, round{due: true}
	}
	return w.task
}

// step makes at most one call to the driver. If there was nothing to do it
// returns when there next may be, or the zero time for "when notified".
func (w *worker) step(ctx context.Context, task Task) (next time.Time, again bool) {
	if task.Fault != "" || task.NotApplicable != "" || task.Stopped != "" {
		w.readSet.Close()
		w.publish(task)
		return time.Time{}, false
	}
	if w.readsChanged.Swap(false) {
		w.checks.expedite()
		w.backoff.retryEarly()
	}
	if w.due && w.gate.update(w.scheduler.outstanding(task.Waits)) {
		w.backoff.cancel()
	}
	mayApply := w.due && w.gate.open() && task.Paused == ""
	mayCheck := w.attempted || (task.Paused != "" && w.gate.open())
	switch now := time.Now(); {
	case mayApply && !now.Before(w.backoff.retryAt):
		w.apply(ctx, task)
		return next, true
	case mayCheck && !now.Before(w.checks.next):
		w.check(ctx, task)
		return next, true
	case w.waiting():
		if err := w.deadline.expired(w.log); err != nil {
			w.fail(err)
			return next, true
		}
		next = w.deadline.next()
	case mayApply:
		next = w.backoff.retryAt
	case w.due:
		next = w.gate.next
	}
	if mayCheck {
		next = earliest(next, w.checks.next)
	}
	w.publish(task)
	return next, false
}

func (r *round) waiting() bool { return !r.due && !r.ready }

func (w *worker) fail(err error) {
	w.due = true
	delay := w.backoff.fail(err)
	w.log.Warn("not ready; will try again", "cause", w.backoff.cause, "in", delay.Round(time.Millisecond))
}

func (w *worker) sleep(ctx context.Context, until time.Time) {
	var alarm <-chan time.Time
	if !until.IsZero() {
		timer := time.NewTimer(time.Until(until))
		defer timer.Stop()
		alarm = timer.C
	}
	select {
	case <-ctx.Done():
	case <-w.notified:
	case <-alarm:
	}
}

// earliest takes the zero time for "never".
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || (!b.IsZero() && b.Before(a)) {
		return b
	}
	return a
}

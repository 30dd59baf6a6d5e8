package scheduler

import (
	"context"
	"sync/atomic"
	"time"

	"keelson.dev/keelson/host/scheduler/progress"
	"keelson.dev/keelson/sdk"
)

// apply makes one attempt, and leaves the worker waiting or backing off.
func (w *worker) apply(ctx context.Context, task Task) {
	ctx, cancel := context.WithCancel(context.WithValue(ctx, applyingKey{}, w))
	defer cancel()
	if !w.beginApply(cancel) {
		return
	}
	setOnce(&w.timeline.Started)
	w.log.Info("applying")
	w.ready, w.seen, w.checkErr, w.deadline = false, sdk.Status{}, nil, newDeadline(task)

	err := w.superviseApply(ctx, cancel, task)
	w.attempted, w.checks = true, checkTimer{}
	switch {
	case err == nil:
		w.due, w.applied, w.seen = false, true, sdk.Status{}
		if w.backoff.permanent {
			w.backoff.succeed() // the cause is fixed, so what fails next starts with a short delay
		}
		w.deadline.progressed()
		setOnce(&w.timeline.Applied)
	case ctx.Err() == nil || isOverdue(err):
		w.fail(err)
	}
}

// beginApply lets an update cancel the attempt, unless one has come already.
func (w *worker) beginApply(cancel context.CancelFunc) bool {
	w.scheduler.mu.Lock()
	defer w.scheduler.mu.Unlock()
	w.cancelApply, w.inputs = cancel, map[string]bool{}
	return !w.outdated && w.task.Paused == ""
}

// superviseApply runs the driver under the deadline. It always waits for the
// driver to return, so that two Applies never overlap.
func (w *worker) superviseApply(ctx context.Context, cancel context.CancelFunc, task Task) error {
	var latest atomic.Pointer[sdk.Status]
	ctx = progress.With(ctx, func(waitingFor, token string) {
		latest.Store(&sdk.Status{Message: waitingFor, Progress: token})
		w.notify()
	})
	defer w.beginCall(ctx)()
	result := make(chan error, 1)
	go func() { result <- task.Driver.Apply(ctx) }()

	alarm := time.NewTimer(task.Stall)
	defer alarm.Stop()
	for {
		if reported := latest.Swap(nil); reported != nil {
			w.seen = *reported
			w.deadline.observe(w.log, w.seen)
		}
		w.publishAs(Applying, w.seen.Message)
		if err := w.deadline.expired(w.log); err != nil {
			cancel()
			<-result
			return err
		}
		alarm.Reset(time.Until(w.deadline.next()))
		select {
		case err := <-result:
			return err
		case <-w.notified:
		case <-alarm.C:
		}
	}
}

func setOnce(moment *time.Time) {
	if moment.IsZero() {
		*moment = time.Now()
	}
}

package scheduler

import (
	"slices"
	"time"
)

// publish tells the scheduler the worker's state between two calls.
func (w *worker) publish(task Task) {
	switch {
	case task.Fault != "":
		w.publishAs(Excluded, task.Fault)
	case task.NotApplicable != "":
		w.publishAs(NotApplicable, task.NotApplicable)
	case task.Stopped != "":
		w.publishAs(Stopped, task.Stopped)
	case w.ready && w.checkErr != nil:
		w.publishAs(Unknown, w.checkErr.Error())
	case w.ready && task.Paused != "":
		w.publishAs(Ready, "", task.Paused)
	case w.ready:
		w.publishAs(Ready, "")
	case task.Paused != "":
		w.publishAs(Paused, task.Paused)
	case w.waiting() && w.checkErr != nil:
		w.publishAs(Waiting, "a Check that can tell: "+w.checkErr.Error())
	case w.waiting():
		w.publishAs(Waiting, w.seen.Message)
	case !w.gate.open():
		w.publishAs(Blocked, "")
	default:
		w.publishAs(Retrying, w.backoff.cause)
	}
}

func (w *worker) publishAs(state State, message string, warnings ...string) {
	status := w.timeline
	status.State, status.Message, status.Since = state, message, time.Now()
	status.Warnings = slices.Concat(w.seen.Warnings, warnings)
	status.Failure, status.Failures, status.Permanent = w.backoff.cause, w.backoff.failures, w.backoff.permanent
	status.Stalled, status.FailedAt = w.backoff.stalled, w.backoff.failedAt
	switch state {
	case Blocked:
		status.BlockedBy, status.needsAction = w.gate.blockers, w.gate.needsAction
	case Excluded, NotApplicable, Paused, Stopped:
		status.needsAction = true
	case Applying, Waiting:
		status.Progress = w.seen.Progress
	case Retrying:
		status.RetryAt, status.needsAction = w.backoff.retryAt, w.backoff.permanent
	}
	before := w.scheduler.publishStatus(w, status)
	if state == Excluded && before.Message != message {
		w.log.Error("excluded", "cause", message)
	}
}

package scheduler

import (
	"errors"
	"slices"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/retry"
)

const (
	// firstDelay is short because most failures at boot are races.
	firstDelay = 250 * time.Millisecond
	// firstPermanentDelay starts the backoff of what only a change will fix.
	firstPermanentDelay = 15 * time.Second
	// MaxDelay is the longest time between two attempts.
	MaxDelay = 5 * time.Minute
	// promptRepairs in a row start at once; more than that is flapping, until
	// the task has stayed ready for stableAfter.
	promptRepairs = 5
	stableAfter   = time.Minute
	// maxStages bounds a drift that is worded differently each time.
	maxStages = 16
)

// backoff spaces a task's attempts.
type backoff struct {
	cause              string
	permanent, stalled bool
	failures, repairs  int
	failedAt, retryAt  time.Time
	// earlyRetries counts the attempts that a change brought forward, and that failed too.
	earlyRetries  int
	retryingEarly bool
	// stages are the drifts that have been met on the way to readiness.
	stages []string
}

// isNextStage tells work that goes in stages, as an upgrade does, from a failure:
// only a drift that comes back shows that an Apply did not fix it.
func (b *backoff) isNextStage(drift string) bool {
	if len(b.stages) >= maxStages || slices.Contains(b.stages, drift) {
		return false
	}
	b.stages = append(b.stages, drift)
	return true
}

func (b *backoff) fail(err error) time.Duration {
	first := firstDelay
	if b.permanent = errors.Is(err, sdk.ErrPermanent); b.permanent {
		first = firstPermanentDelay
	}
	delay := retryDelay(first, b.failures)
	b.cause, b.failedAt, b.retryingEarly = shorten(err.Error()), time.Now(), false
	b.retryAt, b.stalled = b.failedAt.Add(delay), isOverdue(err)
	b.failures++
	return delay
}

// retryEarly brings the retry forward because something changed. The change may be
// the failed attempt's own doing, so early retries have a backoff too.
func (b *backoff) retryEarly() {
	if b.failures == 0 || b.retryingEarly || !time.Now().Before(b.retryAt) {
		return
	}
	b.retryAt = earliest(b.retryAt, b.failedAt.Add(retryDelay(firstDelay, b.earlyRetries)))
	b.retryingEarly = true
	b.earlyRetries++
}

// cancel ends the wait, because what the task needs has just come back.
func (b *backoff) cancel() { b.retryAt = time.Time{} }

func (b *backoff) succeed() { *b = backoff{repairs: b.repairs} }

func (b *backoff) repair(wasReadyFor time.Duration, cause string) {
	if wasReadyFor >= stableAfter {
		b.repairs = 0
	}
	if b.repairs++; b.repairs > promptRepairs {
		b.cause = "it keeps losing readiness: " + cause
		b.retryAt = time.Now().Add(retryDelay(firstDelay, b.repairs-promptRepairs))
	}
}

// retryDelay has jitter, so that a site's devices do not all retry together.
func retryDelay(first time.Duration, earlier int) time.Duration {
	delays := retry.Backoff{First: first, Max: MaxDelay, Jitter: true}
	return delays.After(earlier)
}

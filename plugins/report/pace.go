package report

import (
	"errors"
	"maps"
	"math/rand/v2"
	"time"

	"keelson.dev/keelson/sdk/private/fleetreport"
	"keelson.dev/keelson/sdk/private/retry"
)

const (
	// settle is for how long a change must last, so that a burst of them makes one report. maxSettle bounds that wait.
	settle, maxSettle = 2 * time.Second, 30 * time.Second

	// Reports ahead of their heartbeat have an allowance. It holds this many, and regains one in that many heartbeats.
	allowance, regainEvery = 10, 12
	// reserve is the part of it that only a major change may use.
	reserve = 6
)

// change says how a report differs from another.
type change int

const (
	unchanged change = iota
	// A minor change is one of what the device waits for.
	minor
	// A major change is one of readiness, a version or a fact.
	major
)

func compare(a, b fleetreport.Report) change {
	switch {
	case a.Ready != b.Ready, a.Site != b.Site, a.Device != b.Device, a.OS != b.OS, a.Kubernetes != b.Kubernetes,
		!maps.Equal(a.Apps, b.Apps), !maps.Equal(a.Facts, b.Facts):
		return major
	case a.Component != b.Component, shape(wordsOf(a)) != shape(wordsOf(b)):
		return minor
	}
	return unchanged
}

// pace says when to send. Whatever the device and the server do, a day has no more connections than its heartbeats
// and the allowance.
type pace struct {
	every time.Duration
	// last is the latest attempt, and heartbeat the next that needs no allowance.
	last, heartbeat time.Time
	// retry is zero unless that attempt failed.
	retry   time.Time
	backoff retry.Backoff
	// full is when the allowance will be whole again.
	full time.Time
}

func newPace(every time.Duration) pace {
	return pace{every: every, backoff: retry.Backoff{First: settle, Max: every}}
}

// due returns the time of the next attempt. A change, if there is one, can be reported from settled on.
func (p *pace) due(pending change, settled time.Time) time.Time {
	if p.last.IsZero() {
		return settled
	}
	next := p.heartbeat
	early := func(wanted time.Time, leave int) {
		affordable := p.full.Add(-time.Duration(allowance-1-leave) * p.regain())
		next = earlier(next, later(wanted, later(affordable, p.last.Add(max(p.every/30, settle)))))
	}
	switch pending {
	case major:
		early(settled, 0)
	case minor:
		early(settled, reserve)
	}
	if !p.retry.IsZero() {
		early(p.retry, reserve)
	}
	return next
}

func (p *pace) regain() time.Duration { return regainEvery * p.every }

// note records an attempt.
func (p *pace) note(began time.Time, err error) {
	if began.Before(p.heartbeat) {
		p.full = later(p.full, began).Add(p.regain())
	}
	// The jitter spreads devices that have started together, as after a power cut.
	p.last, p.heartbeat, p.retry = began, began.Add(p.every+rand.N(p.every/20)), time.Time{}
	switch {
	case err == nil:
		p.backoff.Reset()
	case errors.Is(err, fleetreport.ErrNoConnection):
		p.heartbeat = began.Add(p.backoff.Next()) // it has not been spent
	default:
		p.retry = began.Add(p.backoff.Next())
	}
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

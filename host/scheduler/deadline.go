package scheduler

import (
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/sdk"
)

// progressLogGap keeps a fast-moving token from filling the flash.
const progressLogGap = 5 * time.Second

// deadline times one attempt, from the start of its Apply until it is ready.
type deadline struct {
	stall, ceiling time.Duration
	began, moved   time.Time
	seen           sdk.Status
	logged         time.Time
	warned         bool
}

func newDeadline(task Task) deadline {
	now := time.Now()
	return deadline{stall: task.Stall, ceiling: task.Ceiling, began: now, moved: now}
}

func (d *deadline) progressed() { d.moved, d.warned, d.seen = time.Now(), false, sdk.Status{} }

func (d *deadline) observe(log hclog.Logger, status sdk.Status) {
	if status.Token() != d.seen.Token() {
		d.progressed()
		if d.logged.IsZero() || time.Since(d.logged) >= progressLogGap {
			d.logged = time.Now()
			log.Info("waiting", "for", status.Message, "progress", status.Progress)
		}
	}
	d.seen = status
}

// next is when expired has something to do.
func (d *deadline) next() time.Time {
	limit := d.stall
	if !d.warned {
		limit /= 2
	}
	return earliest(d.moved.Add(limit), d.began.Add(d.ceiling))
}

func (d *deadline) expired(log hclog.Logger) error {
	switch still := time.Since(d.moved); {
	case still >= d.stall:
		return d.overdue("stalled: no progress for " + d.stall.String())
	case time.Since(d.began) >= d.ceiling:
		return d.overdue("not ready within its ceiling of " + d.ceiling.String())
	case still >= d.stall/2 && !d.warned:
		d.warned = true
		log.Warn("no progress for half the stall limit", "for", d.seen.Message, "progress", d.seen.Progress, "limit", d.stall)
	}
	return nil
}

type overdueError string

func (e overdueError) Error() string { return string(e) }

func (d *deadline) overdue(text string) error {
	if d.seen.Message != "" {
		text += " while waiting for " + d.seen.Message
	}
	if token := d.seen.Token(); token != d.seen.Message {
		text += fmt.Sprintf(" (at %.200q)", token)
	}
	return overdueError(text)
}

func isOverdue(err error) bool {
	_, overdue := errors.AsType[overdueError](err)
	return overdue
}

package plugins

import (
	"context"
	"time"
)

// slowerAtRest stretches the poll of a plugin that has no call and is not growing.
const slowerAtRest = 5

// pace says when to look at a plugin.
type pace struct {
	poll   time.Duration
	roused chan struct{}
}

func newPace(poll time.Duration) pace { return pace{poll, make(chan struct{}, 1)} }

// rouse ends a rest.
func (p pace) rouse() {
	select {
	case p.roused <- struct{}{}:
	default:
	}
}

// await returns false if ctx ends first.
func (p pace) await(ctx context.Context, resting bool) bool {
	period, roused := p.poll, (<-chan struct{})(nil)
	if resting {
		period, roused = slowerAtRest*p.poll, p.roused
	}
	// All plugins are looked at in the same instant, so that the host wakes once.
	now := time.Now()
	select {
	case <-ctx.Done():
		return false
	case <-roused:
		return p.await(ctx, false)
	case <-time.After(now.Truncate(period).Add(period).Sub(now)):
		return true
	}
}

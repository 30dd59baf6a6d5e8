package scheduler

import (
	"context"
	"sync/atomic"
	"time"
)

// call is one call to a driver.
type call struct {
	// cancelled is nil until its context ends.
	cancelled atomic.Pointer[time.Time]
}

func (w *worker) beginCall(ctx context.Context) (end func()) {
	c := &call{}
	w.call.Store(c)
	stop := context.AfterFunc(ctx, func() { c.cancelled.Store(new(time.Now())) })
	return func() {
		stop()
		w.call.Store(nil)
	}
}

// Stuck names a task whose driver was told to stop longer ago than limit and has
// not returned. Nothing but a new process will get that task going again.
func (s *Scheduler) Stuck(limit time.Duration) (name string, found bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for name, w := range s.workers {
		if c := w.call.Load(); c != nil {
			if cancelled := c.cancelled.Load(); cancelled != nil && time.Since(*cancelled) > limit {
				return name, true
			}
		}
	}
	return "", false
}

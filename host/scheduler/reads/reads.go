// Package reads notes what a Check read, so that a change to any of it can
// call the Check again. A [Set] travels in the call's context, and each source
// of facts subscribes it before it reads.
package reads

import (
	"context"
	"sync"
)

// Set holds the subscriptions of one call. Open the next call's set before
// closing the last one's, and watches that both use stay up.
type Set struct {
	wake func()

	mu       sync.Mutex
	releases []func()
	closed   bool
}

// NewSet returns a set that calls wake, which must not block, on each change.
func NewSet(wake func()) *Set { return &Set{wake: wake} }

// Close ends the subscriptions. A nil set has none.
func (s *Set) Close() {
	if s == nil {
		return
	}
	s.mu.Lock()
	releases := s.releases
	s.releases, s.closed = nil, true
	s.mu.Unlock()
	for _, release := range releases {
		release()
	}
}

func (s *Set) hold(release func()) {
	s.mu.Lock()
	closed := s.closed
	if !closed {
		s.releases = append(s.releases, release)
	}
	s.mu.Unlock()
	if closed {
		release()
	}
}

type contextKey struct{}

// With returns a context whose reads go to set, or with a nil set nowhere.
func With(ctx context.Context, set *Set) context.Context {
	return context.WithValue(ctx, contextKey{}, set)
}

// From returns the context's set, or nil.
func From(ctx context.Context) *Set {
	set, _ := ctx.Value(contextKey{}).(*Set)
	return set
}

// Note subscribes the context's set, if it has one. Call it before reading:
// a change that comes after subscribe has returned must reach wake.
func Note(ctx context.Context, subscribe func(wake func()) (release func(), err error)) error {
	set := From(ctx)
	if set == nil {
		return nil
	}
	release, err := subscribe(set.wake)
	if err != nil {
		return err
	}
	set.hold(release)
	return nil
}

// Package reads notes what a Check read, so that a change to any of it can
// call the Check again. A [Set] travels in the call's context, and each source
// of facts subscribes it before it reads.
package reads

import (
	"context"
	"sync"
)

// Set contains the subscriptions of one call. Open the next call's set before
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

func (s *Set) add(release func()) {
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
	set.add(release)
	return nil
}

// Topics tells the readers of a key that it changed. The zero value is ready.
type Topics[K comparable] struct {
	mu      sync.Mutex
	readers map[K]map[*reader]struct{}
}

type reader struct{ wake func() }

// Note subscribes the context's set, if it has one, to key.
func (t *Topics[K]) Note(ctx context.Context, key K) {
	if set := From(ctx); set != nil {
		set.add(t.Subscribe(key, set.wake))
	}
}

// Subscribe calls wake on each change to key until release is called.
func (t *Topics[K]) Subscribe(key K, wake func()) (release func()) {
	r := &reader{wake: wake}
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.readers == nil {
		t.readers = map[K]map[*reader]struct{}{}
	}
	if t.readers[key] == nil {
		t.readers[key] = map[*reader]struct{}{}
	}
	t.readers[key][r] = struct{}{}
	return func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		delete(t.readers[key], r)
		if len(t.readers[key]) == 0 {
			delete(t.readers, key)
		}
	}
}

// Changed wakes the readers of key.
func (t *Topics[K]) Changed(key K) {
	t.ChangedWhere(func(candidate K) bool { return candidate == key })
}

// ChangedWhere wakes the readers of every key that matches.
func (t *Topics[K]) ChangedWhere(match func(K) bool) {
	var woken []*reader
	t.mu.Lock()
	for key, readers := range t.readers {
		if match(key) {
			for r := range readers {
				woken = append(woken, r)
			}
		}
	}
	t.mu.Unlock()
	for _, r := range woken {
		r.wake()
	}
}

package reads

import (
	"context"
	"sync"
)

// Topics tells the readers of a key that it changed. The zero value is ready.
type Topics[K comparable] struct {
	mu      sync.Mutex
	readers map[K]map[*reader]struct{}
}

type reader struct{ wake func() }

// Note subscribes the context's set, if it has one, to key.
func (t *Topics[K]) Note(ctx context.Context, key K) {
	if set := From(ctx); set != nil {
		set.hold(t.Subscribe(key, set.wake))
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

// Package turns is a lock per key that can be given up waiting for.
package turns

import (
	"context"
	"sync"
)

// Keyed gives each key to one holder at a time. The zero value is ready.
type Keyed[K comparable] struct {
	mu   sync.Mutex
	held map[K]chan struct{}
}

// Take waits for key. Calling release more than once does no harm.
func (k *Keyed[K]) Take(ctx context.Context, key K) (release func(), err error) {
	for ctx.Err() == nil {
		freed, mine := k.try(key)
		if mine {
			return sync.OnceFunc(func() {
				k.mu.Lock()
				defer k.mu.Unlock()
				delete(k.held, key)
				close(freed)
			}), nil
		}
		select {
		case <-freed:
		case <-ctx.Done():
		}
	}
	return nil, context.Cause(ctx)
}

func (k *Keyed[K]) try(key K) (freed chan struct{}, mine bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if freed, taken := k.held[key]; taken {
		return freed, false
	}
	if k.held == nil {
		k.held = map[K]chan struct{}{}
	}
	k.held[key] = make(chan struct{})
	return k.held[key], true
}

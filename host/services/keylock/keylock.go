// Package keylock is a lock per key, for which a caller waits only until its context ends.
package keylock

import (
	"context"
	"sync"
)

// Map gives each key to one holder at a time. The zero value is ready.
type Map[K comparable] struct {
	held sync.Map // K to a channel that closes on unlock
}

// Lock waits for key. Calling unlock more than once does no harm.
func (m *Map[K]) Lock(ctx context.Context, key K) (unlock func(), err error) {
	mine := make(chan struct{})
	for ctx.Err() == nil {
		theirs, locked := m.held.LoadOrStore(key, mine)
		if !locked {
			return sync.OnceFunc(func() {
				m.held.Delete(key)
				close(mine)
			}), nil
		}
		select {
		case <-theirs.(chan struct{}):
		case <-ctx.Done():
		}
	}
	return nil, context.Cause(ctx)
}

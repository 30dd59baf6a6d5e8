// Package watch reads from the Kubernetes API and subscribes the caller's
// [reads.Set] to what it read. Watches are shared, carry metadata only, and
// end with their last reader.
package watch

import (
	"context"
	"sync"

	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/host/services/kube/api"
)

// Hub has the watches of one connection, and ends with it. It is safe for concurrent use.
type Hub struct {
	conn    *api.Conn
	health  reads.Topics[struct{}]
	watches shared[watchKey, *objectWatch]
	kinds   shared[kindKey, *kindWatch]
}

// NewHub returns a hub that has no watches yet.
func NewHub(conn *api.Conn) *Hub {
	h := &Hub{conn: conn}
	go h.relayHealth(conn.HealthChanged())
	return h
}

// Conn returns the connection, for writes and for reads that nobody follows.
func (h *Hub) Conn() *api.Conn { return h.conn }

func (h *Hub) relayHealth(changed <-chan struct{}) {
	for {
		select {
		case <-h.conn.Context().Done():
			return
		case <-changed:
			changed = h.conn.HealthChanged()
			h.health.Changed(struct{}{})
		}
	}
}

// shared runs one task per key for as long as it has a user.
type shared[K comparable, T task] struct {
	mu      sync.Mutex
	running map[K]*sharedTask[T]
}

type task interface{ run(ctx context.Context) }

type sharedTask[T task] struct {
	task  T
	users int
	stop  context.CancelFunc
}

func (s *shared[K, T]) acquire(ctx context.Context, key K, create func() T) (acquired T, release func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := s.running[key]
	if h == nil {
		h = &sharedTask[T]{task: create()}
		ctx, h.stop = context.WithCancel(ctx)
		if s.running == nil {
			s.running = map[K]*sharedTask[T]{}
		}
		s.running[key] = h
		go h.task.run(ctx)
	}
	h.users++
	return h.task, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if h.users--; h.users == 0 {
			h.stop()
			delete(s.running, key)
		}
	}
}

package images

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"keelson.dev/keelson/host/services/keylock"
)

// attempts is how often a frozen job is started before its callers hear of it.
const attempts = 3

var errFrozen = errors.New("it made no progress")

// meter shows that a job is alive, and how far it has come.
type meter struct {
	// moves only grows; done starts over with each attempt.
	moves, done atomic.Int64
	// queued is above zero while the job waits for another, which has a meter
	// of its own.
	queued atomic.Int32
}

func (m *meter) advance(bytes int64) {
	m.moves.Add(1)
	m.done.Add(bytes)
}

// lock waits for key without counting as frozen. It also unlocks when ctx ends,
// since a frozen attempt may be stuck in a read that never returns.
func lock[K comparable](ctx context.Context, m *meter, locks *keylock.Map[K], key K) (unlock func(), err error) {
	m.queued.Add(1)
	defer m.queued.Add(-1)
	unlock, err = locks.Lock(ctx, key)
	if err == nil {
		context.AfterFunc(ctx, unlock)
	}
	return unlock, err
}

// runWithRetries starts a frozen job again. It doubles the time limit with each
// attempt, in case the disk is only slow.
func (q *queue) runWithRetries(job *job) (err error) {
	for attempt := range attempts {
		if err = q.attempt(job, q.freezeLimit<<attempt); !errors.Is(err, errFrozen) {
			break
		}
		q.log.Warn("cancelled an import that made no progress", "image", job.image, "error", err)
	}
	return err
}

func (q *queue) attempt(job *job, limit time.Duration) error {
	ctx, cancel := context.WithCancel(q.life)
	defer cancel()
	job.meter.done.Store(0)
	ended := make(chan error, 1)
	go func() { ended <- job.run(ctx, &job.meter) }()

	ticker := time.NewTicker(limit / 8)
	defer ticker.Stop()
	for moves, moved := job.meter.moves.Load(), time.Now(); ; {
		select {
		case err := <-ended:
			return err
		case <-ctx.Done():
			return errClosed
		case <-ticker.C:
		}
		if now := job.meter.moves.Load(); now != moves || job.meter.queued.Load() > 0 {
			moves, moved = now, time.Now()
		} else if time.Since(moved) >= limit {
			return fmt.Errorf("%w for %s; look at containerd's log and at the disk", errFrozen, limit)
		}
	}
}

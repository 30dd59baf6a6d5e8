package images

import (
	"context"
	"crypto/rand"
	"fmt"
	"sync"
	"time"

	"github.com/containerd/containerd/v2/core/leases"
	"github.com/containerd/errdefs"

	"keelson.dev/keelson/host/services/images/archive"
)

const (
	// leaseID is fixed, so that the next run releases what a killed one leased. It
	// has no expiry, which a clock that jumps from 1970 would bring on at once.
	leaseID = "keelson-import"
	// leaseLimit bounds a call that is made while other imports wait.
	leaseLimit = 30 * time.Second
)

// lease keeps containerd from collecting what no image refers to yet.
type lease struct {
	mu      sync.Mutex
	holders int
	// streams are compressed archives that have been read part of the way. The
	// layers that went by belong to images that are still to be asked for.
	streams map[*archive.Archive]*archive.Stream
}

// acquireLease returns a context whose writes the lease protects until release.
func (s *Store) acquireLease(ctx context.Context) (leased context.Context, release func(), err error) {
	s.lease.mu.Lock()
	defer s.lease.mu.Unlock()
	_, err = s.client.LeasesService().Create(ctx, leases.WithID(leaseID))
	if err != nil && !errdefs.IsAlreadyExists(err) {
		return nil, nil, s.cannotAsk(err)
	}
	s.lease.holders++
	release = sync.OnceFunc(func() {
		s.lease.mu.Lock()
		defer s.lease.mu.Unlock()
		s.lease.holders--
		s.dropIdleLease()
	})
	context.AfterFunc(ctx, release)
	return leases.WithLease(ctx, leaseID), release, nil
}

// dropIdleLease needs the lease's lock.
func (s *Store) dropIdleLease() {
	if s.lease.holders > 0 || len(s.lease.streams) > 0 {
		return
	}
	ctx, cancel := context.WithTimeout(s.life, leaseLimit)
	defer cancel()
	if err := s.client.LeasesService().Delete(ctx, leases.Lease{ID: leaseID}); err != nil && !errdefs.IsNotFound(err) {
		s.log.Debug("the import lease stays until the next import", "error", err)
	}
}

// finishImports releases all that was kept for imports to come.
func (s *Store) finishImports() {
	s.lease.closeStreams()
	s.lease.mu.Lock()
	defer s.lease.mu.Unlock()
	s.dropIdleLease()
}

// collect has containerd remove now what has been deleted.
func (s *Store) collect(ctx context.Context) error {
	id := "keelson-collect-" + rand.Text()
	temporary, err := s.client.LeasesService().Create(ctx, leases.WithID(id), leases.WithExpiration(time.Hour))
	if err == nil {
		err = s.client.LeasesService().Delete(ctx, temporary, leases.SynchronousDelete)
	}
	if err != nil {
		return fmt.Errorf("run containerd's garbage collection: %w", err)
	}
	return nil
}

// takeStream returns nil if the archive has to be opened.
func (l *lease) takeStream(from *archive.Archive) *archive.Stream {
	l.mu.Lock()
	defer l.mu.Unlock()
	stream := l.streams[from]
	delete(l.streams, from)
	return stream
}

func (l *lease) keepStream(from *archive.Archive, stream *archive.Stream) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.streams == nil {
		l.streams = map[*archive.Archive]*archive.Stream{}
	}
	if earlier := l.streams[from]; earlier != nil {
		earlier.Close()
	}
	l.streams[from] = stream
}

func (l *lease) closeStreams() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, stream := range l.streams {
		stream.Close()
	}
	l.streams = nil
}

package plugins

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"
	"github.com/hashicorp/go-hclog"
)

const (
	// maxRunDir leaves room, in the kernel's 107 bytes, for the longest socket.
	maxRunDir = 107 - len("/plugins/plugin-dir4294967295/plugin4294967295")
	// lockWait covers a host that has just been killed and is still exiting.
	lockWait = 2 * time.Second
)

// Supervisor owns the plugin processes.
type Supervisor struct {
	options   Options
	sockets   string
	lock      *flock.Flock
	checksums checksums
	ctx       context.Context
	stop      context.CancelFunc

	mu        sync.Mutex
	processes map[string]*Process
}

// NewSupervisor takes over the run folder and clears it of stale sockets.
func NewSupervisor(options Options) (*Supervisor, error) {
	var dirErr, runErr error
	options.Dir, dirErr = filepath.Abs(options.Dir)
	options.RunDir, runErr = filepath.Abs(options.RunDir)
	if err := errors.Join(dirErr, runErr); err != nil {
		return nil, fmt.Errorf("find the plugins' folders: %w", err)
	}
	if len(options.RunDir) > maxRunDir {
		return nil, fmt.Errorf("the run folder %s is too long for a Unix socket's path: it has %d bytes, and may have %d",
			options.RunDir, len(options.RunDir), maxRunDir)
	}
	if options.Log == nil {
		options.Log = hclog.NewNullLogger()
	}
	options.Timing = options.Timing.withDefaults()
	s := &Supervisor{options: options, sockets: filepath.Join(options.RunDir, "plugins"), processes: map[string]*Process{}}
	if err := s.claimSockets(); err != nil {
		return nil, err
	}
	s.ctx, s.stop = context.WithCancel(context.Background())
	return s, nil
}

func (s *Supervisor) claimSockets() error {
	if err := os.MkdirAll(s.options.RunDir, 0o700); err != nil {
		return fmt.Errorf("make the run folder: %w", err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), lockWait)
	defer cancel()
	s.lock = flock.New(s.sockets + ".lock")
	if _, err := s.lock.TryLockContext(ctx, lockWait/100); errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("another Keelson runs its plugins in %s; stop it first", s.options.RunDir)
	} else if err != nil {
		return fmt.Errorf("lock the run folder: %w", err)
	}
	if err := errors.Join(os.RemoveAll(s.sockets), os.Mkdir(s.sockets, 0o700)); err != nil {
		return errors.Join(fmt.Errorf("clear the plugins' sockets: %w", err), s.lock.Unlock())
	}
	return nil
}

// Start keeps a plugin running until it is stopped, and returns at once. An
// earlier process of that name is stopped, and gone before this one starts.
func (s *Supervisor) Start(name string, limits Limits) *Process {
	ctx, stop := context.WithCancel(s.ctx)
	process := newProcess(s, name, limits, stop)
	s.mu.Lock()
	previous := s.processes[name]
	s.processes[name] = process
	s.mu.Unlock()
	go func() {
		if previous != nil {
			previous.stop()
			<-previous.done
		}
		process.supervise(ctx)
	}()
	return process
}

// Close stops all plugins, in parallel, and gives up the run folder.
func (s *Supervisor) Close() {
	s.stop()
	s.mu.Lock()
	defer s.mu.Unlock()
	var stopping sync.WaitGroup
	for _, process := range s.processes {
		stopping.Go(process.Stop)
	}
	stopping.Wait()
	if !s.lock.Locked() {
		return
	}
	if err := errors.Join(os.RemoveAll(s.sockets), s.lock.Unlock()); err != nil {
		s.options.Log.Warn("cannot clear the plugins' sockets", "error", err)
	}
}

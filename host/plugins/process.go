package plugins

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/errkind"
	"keelson.dev/keelson/sdk/private/retry"
	"keelson.dev/keelson/sdk/private/wire"
)

// reapWait bounds the wait for a killed process, which the kernel may keep in
// I/O for any time. Its successor still waits until it is gone.
const reapWait = 5 * time.Second

// errStopped, like every cause of a fault, is worded to follow "plugin NAME".
var errStopped = errors.New("has been stopped")

// Process is one plugin, across its restarts.
type Process struct {
	supervisor *Supervisor
	name, path string
	limits     Limits
	timing     Timing
	log        hclog.Logger
	stop       context.CancelFunc
	done       chan struct{}
	// describing is a lock that a context can give up on. It guards setup and description.
	describing chan struct{}
	setup      *sdk.Setup
	// description is the fingerprint of what the plugin made of setup.
	description string

	mu       sync.Mutex
	current  *instance
	attempt  chan struct{} // closed when the latest start attempt has ended
	attempts int           // leaves out waking
	// file is the one last started, and loaded the one last started other than by waking.
	file, loaded fileID
	info         sdk.Info
	cause        error
	demand
}

func newProcess(s *Supervisor, name string, limits Limits, stop context.CancelFunc) *Process {
	return &Process{
		supervisor: s, name: name, path: filepath.Join(s.options.Dir, name), limits: limits,
		timing: s.options.Timing, log: s.options.Log, stop: stop,
		done: make(chan struct{}), describing: make(chan struct{}, 1), attempt: make(chan struct{}),
	}
}

func (p *Process) supervise(ctx context.Context) {
	defer close(p.done)
	defer p.setState(nil, errStopped)
	backoff := retry.Backoff{First: p.timing.FirstRetry, Max: p.timing.LastRetry, Jitter: true}
	for waking := false; ; {
		uptime, wanted := p.run(ctx, waking)
		if waking = wanted != nil; waking || uptime >= p.timing.LastRetry {
			backoff.Reset()
		}
		if waking {
			select {
			case <-wanted:
				continue
			case <-ctx.Done():
				return
			}
		}
		if backoff.Wait(ctx) != nil {
			return
		}
		p.mu.Lock()
		p.attempt = make(chan struct{})
		p.mu.Unlock()
	}
}

// run starts the plugin once, returns when nothing is left of it, and says for how
// long it was up. If it has gone to sleep, wanted closes when it is needed again.
func (p *Process) run(ctx context.Context, waking bool) (uptime time.Duration, wanted <-chan struct{}) {
	file := identify(p.path)
	p.mu.Lock()
	if p.file = file; !waking {
		p.attempts, p.loaded, p.lastUsed, p.linger = p.attempts+1, file, time.Now(), p.timing.Linger
	}
	p.mu.Unlock()

	running := newInstance(ctx, p)
	defer running.release()
	if err := running.start(file); err != nil {
		running.end(err)
	} else {
		p.setState(running, nil)
		since := time.Now()
		wanted = running.monitor()
		uptime = time.Since(since)
	}
	if wanted == nil {
		p.setState(nil, context.Cause(running.life))
	}
	close(running.down)
	return uptime, wanted
}

// setState records that the plugin is up, or why it is not.
func (p *Process) setState(running *instance, cause error) {
	p.mu.Lock()
	before := p.fault()
	p.current, p.cause = running, cause
	after := p.fault()
	if running != nil {
		p.info = running.info
	}
	select {
	case <-p.attempt:
	default:
		close(p.attempt)
	}
	p.mu.Unlock()
	if before == after || errors.Is(cause, errStopped) {
		return
	}
	if cause != nil {
		p.log.Error(after)
	} else {
		p.log.Info("plugin " + p.name + " is running again")
	}
	if changed := p.supervisor.options.Changed; changed != nil {
		go changed(p.name)
	}
}

func (p *Process) fault() string {
	cause := p.cause
	if p.current != nil {
		cause = p.current.undescribed
	}
	if cause == nil {
		return ""
	}
	return p.downError(cause).Error()
}

func (p *Process) downError(cause error) error {
	return errkind.Mark(fmt.Errorf("plugin %s %s", p.name, cause.Error()), ErrDown)
}

// Fault returns [Status.Fault], and costs nothing.
func (p *Process) Fault() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.fault()
}

// Status describes the process. The first call for an executable reads all of
// it, for the checksum; during a boot, prefer [Process.Fault].
func (p *Process) Status() Status {
	p.mu.Lock()
	status := Status{Name: p.name, Version: p.info.Version, Restarts: max(p.attempts-1, 0), Fault: p.fault()}
	if p.info.Name != "" {
		status.Protocol = wire.Protocol
	}
	running, file := p.current, p.file
	status.Stateless, status.Asleep = p.info.Stateless, p.info.Stateless && running == nil && p.cause == nil
	status.Running = running != nil || status.Asleep
	p.mu.Unlock()
	if running != nil {
		status.PID = running.child.pid()
		status.Memory, status.Flooded = readUsage(status.PID).memory, running.output.flooded.Load()
	}
	status.SHA256, _ = p.supervisor.checksums.of(p.path, file) // an unreadable file has none
	return status
}

// Outdated says whether the file on disk is no longer the one last started. A plugin that
// has woken as a new file is outdated too, since that has applied nothing.
func (p *Process) Outdated() bool {
	file := identify(p.path)
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.attempts > 0 && file != p.loaded
}

// Stop ends the plugin and its children permanently. It may be called again.
func (p *Process) Stop() {
	p.stop()
	select {
	case <-p.done:
	case <-time.After(p.timing.Terminate + reapWait):
		p.log.Warn("plugin " + p.name + " has been killed, but the kernel has not ended it yet")
	}
}

package plugins

import (
	"context"
	"errors"
	"fmt"
	"time"

	"keelson.dev/keelson/sdk"
)

// A stateless plugin is asleep while it has no process because nobody needs one. That is no fault, and
// the start that ends it is no restart.

// errAsleep ends an instance that is not needed.
var errAsleep = errors.New("is asleep")

// rareCallDivisor shortens the linger of a plugin that was woken after a long pause: another is likely.
const rareCallDivisor = 20

// demand is how a plugin is being used. The Process's lock guards it.
type demand struct {
	// users counts the calls that are under way, or wait for a process.
	users    int
	lastUsed time.Time
	// linger is how long the process stays after lastUsed.
	linger time.Duration
	// wanted is nil unless the plugin is asleep. Closing it wakes the plugin.
	wanted chan struct{}
}

// use runs work with the plugin's process, which stays until work returns. It wakes a plugin that is asleep. For
// one that is down it fails at once, unless awaitRestart has it wait for an attempt that is in progress.
func (p *Process) use(ctx context.Context, awaitRestart bool, work func(*instance) error) error {
	attempt := p.addUser(awaitRestart)
	defer p.removeUser()
	if attempt != nil {
		select {
		case <-attempt:
		case <-ctx.Done():
			return fmt.Errorf("wait for plugin %s to start: %w", p.name, ctx.Err())
		}
	}
	running, err := p.running()
	if err != nil {
		return err
	}
	return work(running)
}

// addUser returns the start attempt to wait for, if any.
func (p *Process) addUser(awaitRestart bool) (attempt <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.users++
	if p.wanted != nil {
		close(p.wanted)
		p.wanted, p.linger = nil, p.timing.Linger
		if time.Since(p.lastUsed) > p.timing.Linger {
			p.linger /= rareCallDivisor
		}
	}
	if p.current == nil && (p.cause == nil || awaitRestart) {
		return p.attempt
	}
	return nil
}

func (p *Process) removeUser() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.users, p.lastUsed = p.users-1, time.Now()
}

// stayForRecheck keeps the process for a Check that asks to be called again soon.
func (p *Process) stayForRecheck(component *sdk.Component) {
	check := component.Check
	if check == nil {
		return
	}
	component.Check = func(ctx context.Context, host *sdk.Host) (status sdk.Status, err error) {
		err = p.use(ctx, false, func(*instance) error {
			if status, err = check(ctx, host); KeepsProcess(status) {
				p.mu.Lock()
				defer p.mu.Unlock()
				p.linger = p.timing.Linger
			}
			return err
		})
		return status, err
	}
}

// KeepsProcess says whether a stateless plugin whose Check gave this answer is promised the same process for the next.
func KeepsProcess(status sdk.Status) bool {
	return status.RecheckIn > 0 && status.RecheckIn <= time.Minute
}

// sleepIfUnused ends the instance of a stateless plugin that has lingered for long enough. It returns a channel that
// closes when the plugin is wanted again, or nil if it is not asleep. The lock keeps any call from slipping in between.
func (p *Process) sleepIfUnused(running *instance) (wanted <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !running.info.Stateless || running.unrepeatable || running.undescribed != nil ||
		p.users > 0 || time.Since(p.lastUsed) < p.linger {
		return nil
	}
	if running.end(errAsleep); !errors.Is(context.Cause(running.life), errAsleep) {
		return nil // it had ended already
	}
	p.current, p.attempt, p.wanted = nil, make(chan struct{}), make(chan struct{})
	return p.wanted
}

package plugins

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/errkind"
	"keelson.dev/keelson/sdk/private/wire"
)

// Info returns the plugin's name, version and schema. It waits for a start attempt
// in progress, and returns its error.
func (p *Process) Info(ctx context.Context) (info sdk.Info, err error) {
	err = p.use(ctx, true, func(running *instance) error {
		info = running.info
		return nil
	})
	return info, err
}

// Describe asks the plugin for its components, waiting as Info does. Their
// functions outlive restarts, and always reach the last description that
// succeeded. The watched paths go to setup even if the plugin refuses.
func (p *Process) Describe(ctx context.Context, setup *sdk.Setup) (components []sdk.Component, err error) {
	err = p.use(ctx, true, func(running *instance) error {
		return p.whileDescribing(ctx, func() (err error) {
			components, err = p.describe(ctx, running, setup)
			return err
		})
	})
	return components, err
}

func (p *Process) describe(ctx context.Context, running *instance, setup *sdk.Setup) ([]sdk.Component, error) {
	var (
		description wire.Description
		components  []sdk.Component
	)
	err := p.call(running, func(client *wire.Client) (err error) {
		if description, err = client.Describe(ctx, setup); err == nil {
			components, err = description.Components(p.route)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for i := range components {
		p.stayForRecheck(&components[i])
	}
	p.setup = &sdk.Setup{Root: setup.Root, Config: setup.Config, Board: setup.Board, Installed: setup.Installed}
	p.description = description.Fingerprint()
	p.setUndescribed(running, nil)
	return components, nil
}

func (p *Process) whileDescribing(ctx context.Context, work func() error) error {
	select {
	case p.describing <- struct{}{}:
		defer func() { <-p.describing }()
		return work()
	case <-ctx.Done():
		return fmt.Errorf("wait for plugin %s to describe itself: %w", p.name, ctx.Err())
	}
}

// running may be called once the first start attempt has ended.
func (p *Process) running() (*instance, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.current == nil {
		return nil, p.downError(p.cause)
	}
	return p.current, nil
}

// route is how components reach the plugin.
func (p *Process) route(ctx context.Context, call func(*wire.Client) error) error {
	return p.use(ctx, false, func(running *instance) error {
		if !running.described.Load() {
			if err := p.whileDescribing(ctx, func() error { return p.replay(ctx, running) }); err != nil {
				return err
			}
		}
		return p.call(running, call)
	})
}

// replay gives a new process the last good setup. If it refuses, as when a file
// has been broken since, it stays up for the Describe that follows the fix.
func (p *Process) replay(ctx context.Context, running *instance) error {
	if running.described.Load() {
		return nil
	}
	var description wire.Description
	err := p.call(running, func(client *wire.Client) (err error) {
		description, err = client.Describe(ctx, p.setup)
		return err
	})
	switch {
	case err == nil && running.info.Stateless && description.Fingerprint() != p.description:
		// Its files may be half written, so nothing is to act on this description.
		defer p.noteUnrepeatable(running)
		err = errors.New("was started again and describes itself differently, so it will be asked anew")
	case err == nil:
		p.setUndescribed(running, nil)
		return nil
	case ctx.Err() != nil || errors.Is(err, ErrDown):
		return err
	default:
		err = fmt.Errorf("was restarted and now refuses its config: %s", strings.ReplaceAll(err.Error(), "\n", "; "))
	}
	p.setUndescribed(running, err)
	return p.downError(err)
}

// noteUnrepeatable keeps the process from sleeping, or each waking might apply its components again.
func (p *Process) noteUnrepeatable(running *instance) {
	p.mu.Lock()
	known := running.unrepeatable
	running.unrepeatable = true
	p.mu.Unlock()
	if known {
		return
	}
	p.log.Warn("plugin " + p.name + " describes itself differently in a new process, so it now stays in memory")
	if redescribe := p.supervisor.options.Redescribe; redescribe != nil {
		redescribe(p.name)
	}
}

func (p *Process) setUndescribed(running *instance, cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	running.undescribed = cause
	running.described.Store(cause == nil)
}

// call tells a plugin's own errors from its death, and ends one that is stuck.
func (p *Process) call(running *instance, call func(*wire.Client) error) error {
	running.calls.Add(1)
	defer running.calls.Add(-1)
	running.poller.wake()
	err := call(running.client)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, wire.ErrTooLarge):
		return fmt.Errorf("plugin %s: %w", p.name, err)
	case errors.Is(err, wire.ErrStuck):
		running.end(fmt.Errorf("was killed because %w", err))
	case errors.Is(err, wire.ErrBroken):
		running.awaitExit()
		running.end(errors.New("was killed because it no longer takes calls on its socket"))
	case running.life.Err() == nil:
		return err
	}
	running.awaitDown()
	return errkind.Mark(p.downError(context.Cause(running.life)), err)
}

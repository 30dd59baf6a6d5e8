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
func (p *Process) Info(ctx context.Context) (sdk.Info, error) {
	running, err := p.await(ctx)
	if err != nil {
		return sdk.Info{}, err
	}
	return running.info, nil
}

// Describe asks the plugin for its components, waiting as Info does. Their
// functions outlive restarts, and always reach the last description that
// succeeded. The watched paths go to setup even if the plugin refuses.
func (p *Process) Describe(ctx context.Context, setup *sdk.Setup) ([]sdk.Component, error) {
	running, err := p.await(ctx)
	if err != nil {
		return nil, err
	}
	var components []sdk.Component
	err = p.whileDescribing(ctx, func() (err error) {
		components, err = p.describe(ctx, running, setup)
		return err
	})
	return components, err
}

func (p *Process) describe(ctx context.Context, running *instance, setup *sdk.Setup) ([]sdk.Component, error) {
	var components []sdk.Component
	err := p.call(running, func(client *wire.Client) (err error) {
		components, err = client.Describe(ctx, setup, p.route)
		return err
	})
	if err != nil {
		return nil, err
	}
	p.setup = &sdk.Setup{Root: setup.Root, Config: setup.Config, Board: setup.Board, Installed: setup.Installed}
	running.described.Store(true)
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

func (p *Process) await(ctx context.Context) (*instance, error) {
	p.mu.Lock()
	attempt := p.attempt
	p.mu.Unlock()
	select {
	case <-attempt:
		return p.running()
	case <-ctx.Done():
		return nil, fmt.Errorf("wait for plugin %s to start: %w", p.name, ctx.Err())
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
	running, err := p.running()
	if err != nil {
		return err
	}
	if !running.described.Load() {
		if err := p.whileDescribing(ctx, func() error { return p.replay(ctx, running) }); err != nil {
			return err
		}
	}
	return p.call(running, call)
}

// replay gives a restarted plugin its last good setup. If it refuses, as when a
// file has been broken since, it stays up for the Describe that follows the fix.
func (p *Process) replay(ctx context.Context, running *instance) error {
	if running.described.Load() {
		return nil
	}
	_, err := p.describe(ctx, running, p.setup)
	if err == nil || ctx.Err() != nil || errors.Is(err, ErrDown) {
		return err
	}
	cause := fmt.Errorf("was restarted and now refuses its config: %s", strings.ReplaceAll(err.Error(), "\n", "; "))
	p.setUndescribed(running, cause)
	return p.downError(cause)
}

func (p *Process) setUndescribed(running *instance, cause error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	running.undescribed = cause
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

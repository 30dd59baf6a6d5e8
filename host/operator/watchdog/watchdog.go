// Package watchdog tells the init system's watchdog whether the host still does its work.
package watchdog

import (
	"context"
	"errors"
	"fmt"
	"time"

	"keelson.dev/keelson/host/daemon/feature"
	"keelson.dev/keelson/host/operator/control"
)

// stuckAfter is far beyond any wait of a config change, and beyond the time in which
// a plugin that ignores a cancellation is killed.
const stuckAfter = 5 * time.Minute

// Checker stops pinging while the host gives no status, or a change or a cancelled call hangs.
type Checker struct {
	feature.Env
	// Watchdog pings the init system until ctx ends, for as long as alive is true.
	Watchdog func(ctx context.Context, alive func(context.Context) bool)
	// BusyFor returns how long the change in progress has taken, or zero.
	BusyFor func() time.Duration
}

// Register adds the loop that pings.
func (c Checker) Register(registry *feature.Registry) {
	registry.Go(func(ctx context.Context) { c.Watchdog(ctx, c.alive) })
}

func (c Checker) alive(ctx context.Context) bool {
	err := c.whyStuck(ctx)
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		c.Log.Error("the host is stuck; the init system will restart it if this lasts", "cause", err)
	}
	return err == nil
}

func (c Checker) whyStuck(ctx context.Context) error {
	// As an operator would ask, which takes the socket and most of the host's locks.
	if _, err := control.Status.Do(ctx, control.Client(control.Socket(c.Root)), control.None{}); err != nil {
		return fmt.Errorf("it gives no status: %w", err)
	}
	if c.BusyFor() > stuckAfter {
		return fmt.Errorf("a change of its config or graph has taken over %s", stuckAfter)
	}
	if name, stuck := c.Running.Scheduler.Stuck(stuckAfter); stuck {
		return fmt.Errorf("a call for %s has not returned %s after it was cancelled", name, stuckAfter)
	}
	return nil
}

package daemon

import (
	"context"
	"errors"
	"fmt"
	"time"

	"keelson.dev/keelson/host/operator/control"
)

// wedgedAfter is far beyond any wait of the loop's, and beyond the time in which
// a plugin that ignores a cancellation is killed.
const wedgedAfter = 5 * time.Minute

// alive tells the init system's watchdog whether the host still does its work.
func (d *daemon) alive(ctx context.Context) bool {
	err := d.wedge(ctx)
	if err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		d.Log.Error("the host is stuck; the init system will restart it if this lasts", "cause", err)
	}
	return err == nil
}

func (d *daemon) wedge(ctx context.Context) error {
	// As an operator would ask, which takes the socket and most of the host's locks.
	if _, err := control.Status.Do(ctx, control.Client(control.Socket(d.Root)), control.None{}); err != nil {
		return fmt.Errorf("it gives no status: %w", err)
	}
	if since := d.loop.busySince.Load(); since != nil && time.Since(*since) > wedgedAfter {
		return fmt.Errorf("a change of its config or graph has taken over %s", wedgedAfter)
	}
	if name, stuck := d.scheduler.Stuck(wedgedAfter); stuck {
		return fmt.Errorf("a call for %s has not returned %s after it was cancelled", name, wedgedAfter)
	}
	return nil
}

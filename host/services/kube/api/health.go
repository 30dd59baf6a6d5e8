package api

import (
	"context"
	"fmt"
	"sync"
	"time"

	"keelson.dev/keelson/sdk/private/retry"
)

// Everything waits for the API at boot, so it is probed often at first. In a
// long outage a second more does not matter.
const (
	fastProbe, fastProbeFor = 100 * time.Millisecond, 2 * time.Minute
	slowProbe               = time.Second
	probeTimeout            = 5 * time.Second
)

// health is whether the API is known to be down. It is probed only then.
type health struct {
	mu      sync.Mutex
	lost    bool
	changed chan struct{}
}

// HealthChanged returns a channel that closes when the API is next lost or back.
func (c *Conn) HealthChanged() <-chan struct{} {
	c.health.mu.Lock()
	defer c.health.mu.Unlock()
	return c.health.changed
}

func (h *health) set(lost bool) (changed bool) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.lost == lost {
		return false
	}
	close(h.changed)
	h.lost, h.changed = lost, make(chan struct{})
	return true
}

func (c *Conn) markLost() {
	if c.health.set(true) {
		go c.awaitReturn()
	}
}

func (c *Conn) awaitReturn() {
	since := time.Now()
	for pause := fastProbe; retry.Sleep(c.life, pause) == nil; {
		if c.readyz(c.life) == nil {
			c.served.Clear()
			c.health.set(false)
			return
		}
		if time.Since(since) > fastProbeFor {
			pause = slowProbe
		}
	}
}

func (c *Conn) readyz(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return c.raw.Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
}

// confirmAbsence fails unless the API is ready: one that is starting may not
// have registered all its kinds yet.
func (c *Conn) confirmAbsence(ctx context.Context) error {
	if c.readyz(ctx) == nil {
		return nil
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	c.markLost()
	return fmt.Errorf("the Kubernetes API at %s is not ready", c.config.Host)
}

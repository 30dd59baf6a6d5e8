package memhost

import "context"

// Observer is told "before Kube.Get" of each call, and "after Kube.Apply" of
// one that changed something. The call goes on when it returns.
type Observer func(ctx context.Context, moment string)

// Observe sets the device's observer, or with nil removes it.
func (d *Device) Observe(observe Observer) {
	defer d.core.lock()()
	d.core.observe = observe
}

func (c *core) tell(ctx context.Context, moment string) {
	unlock := c.lock()
	observe := c.observe
	unlock()
	if observe != nil {
		observe(ctx, moment)
	}
}

// do is attempt, between the observer's two moments.
func (c *core) do(ctx context.Context, method string, body func() error) error {
	c.tell(ctx, "before "+method)
	changed := false
	err := c.attempt(ctx, method, func() error {
		before := len(c.writes)
		defer func() { changed = len(c.writes) > before }()
		return body()
	})
	if changed {
		c.tell(ctx, "after "+method)
	}
	return err
}

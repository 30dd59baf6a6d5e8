package memhost

import (
	"context"
	"fmt"
	"strings"
	"sync"
)

// core is what the services share. Its lock guards their fields too.
type core struct {
	mu         sync.Mutex
	failures   map[string]error
	writes     []string
	watched    []string
	observe    Observer
	waitingFor string
}

func (c *core) lock() (unlock func()) {
	c.mu.Lock()
	return c.mu.Unlock
}

// attempt runs a method's body under the lock, unless the method is to fail.
func (c *core) attempt(ctx context.Context, method string, body func() error) error {
	defer c.lock()()
	service, _, _ := strings.Cut(method, ".")
	for _, err := range []error{ctx.Err(), c.failures[method], c.failures[service]} {
		if err != nil {
			return err
		}
	}
	return body()
}

// ask is do for a method that has a result.
func ask[T any](ctx context.Context, c *core, method string, body func() (T, error)) (result T, err error) {
	err = c.do(ctx, method, func() (err error) {
		result, err = body()
		return err
	})
	return result, err
}

func (c *core) wrote(format string, args ...any) {
	c.writes = append(c.writes, fmt.Sprintf(format, args...))
}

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

// do runs attempt, and tells the observer before it and, if it changed something, after it.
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

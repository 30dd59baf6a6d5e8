package memhost

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
)

// reads has, for each read that a call made, a function that says whether it would now give
// another result. The core's lock guards it, and is held while the functions run.
type reads []func() bool

type readsKey struct{}

func readsOf(ctx context.Context) *reads {
	noted, _ := ctx.Value(readsKey{}).(*reads)
	return noted
}

// NoteReads returns a context under which reads are noted, as they are in a Check, and a
// function that says whether any of them has changed since. Like the real host, it does not
// follow Kube.Do or Programs.Query. The network, mounts and devices never change here.
func (d *Device) NoteReads(ctx context.Context) (_ context.Context, changed func() bool) {
	noted := &reads{}
	return context.WithValue(ctx, readsKey{}, noted), func() bool {
		defer d.core.lock()()
		return slices.ContainsFunc(*noted, func(differs func() bool) bool { return differs() })
	}
}

// read is ask for a method that changes nothing, and whose result the host follows.
func read[T any](ctx context.Context, c *core, method string, body func() (T, error)) (T, error) {
	return ask(ctx, c, method, func() (T, error) {
		result, err := body()
		if noted := readsOf(ctx); noted != nil {
			seen := fmt.Sprint(result, err)
			*noted = append(*noted, func() bool { return fmt.Sprint(body()) != seen })
		}
		return result, err
	})
}

type watcher struct{ device *Device }

func (w watcher) Paths(ctx context.Context, paths ...string) error {
	return w.device.core.do(ctx, "Watch.Paths", func() error {
		w.add(paths...)
		noted := readsOf(ctx)
		if noted == nil {
			return nil
		}
		for _, path := range paths {
			path = filepath.Join("/", w.device.Root, path)
			seen := statesAt(path)
			*noted = append(*noted, func() bool { return !maps.Equal(statesAt(path), seen) })
		}
		return nil
	})
}

func (w watcher) Network(ctx context.Context) error { return w.note(ctx, "Watch.Network", "network") }

func (w watcher) Mounts(ctx context.Context) error { return w.note(ctx, "Watch.Mounts", "mounts") }

func (w watcher) Devices(ctx context.Context, subsystem string) error {
	return w.note(ctx, "Watch.Devices", "devices:"+subsystem)
}

func (w watcher) note(ctx context.Context, method, subject string) error {
	return w.device.core.do(ctx, method, func() error {
		w.add(subject)
		return nil
	})
}

func (w watcher) add(subjects ...string) {
	c := w.device.core
	for _, subject := range subjects {
		if !slices.Contains(c.watched, subject) {
			c.watched = append(c.watched, subject)
		}
	}
}

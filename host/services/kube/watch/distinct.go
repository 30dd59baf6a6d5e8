package watch

import (
	"context"

	"keelson.dev/keelson/host/scheduler/reads"
)

// Distinct calls read, and wakes the caller only once its result would differ,
// rather than on each change to what it read.
func Distinct[T any](ctx context.Context, read func(context.Context) (T, error), equal func(a, b T) bool) (T, error) {
	if reads.From(ctx) == nil {
		return read(ctx)
	}
	changed := make(chan struct{}, 1)
	open := func() *reads.Set {
		return reads.NewSet(func() {
			select {
			case changed <- struct{}{}:
			default:
			}
		})
	}
	set := open()
	result, failure := read(reads.With(ctx, set))
	compare := func(ctx context.Context, wake func()) {
		defer func() { set.Close() }()
		for {
			select {
			case <-ctx.Done():
				return
			case <-changed:
			}
			next := open()
			now, err := read(reads.With(ctx, next))
			set.Close()
			set = next
			if ctx.Err() == nil && (failure != nil || err != nil || !equal(result, now)) {
				wake()
			}
		}
	}
	if err := reads.Note(ctx, func(wake func()) (func(), error) {
		life, stop := context.WithCancel(context.WithoutCancel(ctx))
		go compare(life, wake)
		return stop, nil
	}); err != nil {
		return result, err
	}
	return result, failure
}

package feature

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/sdk/private/retry"
)

const (
	// stepGap coalesces a burst of changes into one step.
	stepGap = 50 * time.Millisecond
	// restPeriod catches what no watch saw.
	restPeriod = 5 * time.Minute
	// A step that failed may not have subscribed to anything, so it is retried.
	firstRetry, lastRetry = 200 * time.Millisecond, 10 * time.Second
)

// Step is one pass of a loop that [Registry.Follow] runs. If again is not zero, the next pass is due by then.
type Step func(ctx context.Context) (again time.Duration, err error)

// Follow adds a loop that calls step again whenever something that it read changes, and when it fails.
func (r *Registry) Follow(log hclog.Logger, step Step) {
	r.Go(func(ctx context.Context) { follow(ctx, log, step) })
}

func follow(ctx context.Context, log hclog.Logger, step Step) {
	woken := make(chan struct{}, 1)
	wake := func() {
		select {
		case woken <- struct{}{}:
		default:
		}
	}
	var read *reads.Set
	defer func() { read.Close() }()
	backoff := retry.Backoff{First: firstRetry, Max: lastRetry}
	for ctx.Err() == nil {
		next := reads.NewSet(wake)
		again, err := step(reads.With(ctx, next))
		read.Close()
		read = next
		if err != nil {
			log.Debug("will try again", "cause", err)
			again = backoff.Next()
		} else {
			backoff.Reset()
		}
		if again <= 0 {
			again = restPeriod
		}
		select {
		case <-ctx.Done():
		case <-woken:
			time.Sleep(stepGap)
		case <-time.After(again):
		}
	}
}

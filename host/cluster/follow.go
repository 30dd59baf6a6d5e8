package cluster

import (
	"context"
	"time"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/host/scheduler/reads"
)

const (
	// stepGap coalesces a burst of changes into one step.
	stepGap = 50 * time.Millisecond
	// restPeriod catches what no watch saw.
	restPeriod = 5 * time.Minute
	// A step that failed may not have subscribed to anything.
	firstRetry, lastRetry = 200 * time.Millisecond, 10 * time.Second
)

// Follow calls step again whenever something that it read changes, when it
// fails, and after the time that it returns, if that is not zero.
func Follow(ctx context.Context, log hclog.Logger, step func(context.Context) (time.Duration, error)) {
	woken := make(chan struct{}, 1)
	wake := func() {
		select {
		case woken <- struct{}{}:
		default:
		}
	}
	var read *reads.Set
	defer func() { read.Close() }()
	for retry := firstRetry; ctx.Err() == nil; {
		next := reads.NewSet(wake)
		again, err := step(reads.With(ctx, next))
		read.Close()
		read = next
		switch {
		case err != nil:
			log.Debug("will try again", "cause", err)
			again, retry = retry, min(2*retry, lastRetry)
		case again <= 0:
			again, retry = restPeriod, firstRetry
		default:
			retry = firstRetry
		}
		select {
		case <-ctx.Done():
		case <-woken:
			time.Sleep(stepGap)
		case <-time.After(again):
		}
	}
}

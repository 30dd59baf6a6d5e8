// Package retry spaces the attempts of a loop.
package retry

import (
	"context"
	"math/rand/v2"
	"time"
)

// Backoff doubles a delay from First up to Max. It is not safe for concurrent use.
type Backoff struct {
	First, Max time.Duration
	// Jitter takes up to half off each delay, so that many devices do not retry together.
	Jitter bool

	last time.Duration
}

// Next returns the delay before the next attempt.
func (b *Backoff) Next() time.Duration {
	b.last = min(max(2*b.last, b.First), b.Max)
	if b.Jitter {
		return b.last - rand.N(b.last/2+1)
	}
	return b.last
}

// After returns the delay that follows this many earlier ones, for a caller that counts attempts itself.
func (b *Backoff) After(earlier int) time.Duration {
	for b.Reset(); earlier > 0 && b.last < b.Max; earlier-- {
		b.Next()
	}
	return b.Next()
}

// Wait sleeps for the next delay. It returns ctx's error if that ends first.
func (b *Backoff) Wait(ctx context.Context) error { return Sleep(ctx, b.Next()) }

// Reset makes the next delay First again.
func (b *Backoff) Reset() { b.last = 0 }

// Sleep waits for d. It returns ctx's error if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

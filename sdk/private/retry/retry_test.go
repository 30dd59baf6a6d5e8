package retry_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"keelson.dev/keelson/sdk/private/retry"
)

func TestDelaysDoubleUpToTheMaximumAndStartOver(t *testing.T) {
	b := retry.Backoff{First: 2, Max: 9}
	got := []time.Duration{b.Next(), b.Next(), b.Next(), b.Next(), b.Next()}
	b.Reset()
	if got = append(got, b.Next()); !slices.Equal(got, []time.Duration{2, 4, 8, 9, 9, 2}) {
		t.Errorf("the delays are %v", got)
	}
}

func TestJitterTakesOffAtMostHalf(t *testing.T) {
	b, seen := retry.Backoff{First: time.Second, Max: time.Second, Jitter: true}, map[time.Duration]bool{}
	for range 100 {
		delay := b.Next()
		if seen[delay] = true; delay < time.Second/2 || delay > time.Second {
			t.Fatalf("a delay is %v", delay)
		}
	}
	if len(seen) == 1 {
		t.Error("all delays are the same")
	}
}

func TestWaitEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 90*time.Second)
		defer cancel()
		b, start := retry.Backoff{First: time.Minute, Max: time.Hour}, time.Now()
		if err := b.Wait(ctx); err != nil || time.Since(start) != time.Minute {
			t.Errorf("the first wait took %v: %v", time.Since(start), err)
		}
		if err := b.Wait(ctx); !errors.Is(err, context.DeadlineExceeded) || time.Since(start) != 90*time.Second {
			t.Errorf("the second wait ended at %v: %v", time.Since(start), err)
		}
	})
}

func TestAfterDependsOnlyOnTheCount(t *testing.T) {
	b := retry.Backoff{First: time.Second, Max: time.Minute}
	for earlier, want := range map[int]time.Duration{0: time.Second, 3: 8 * time.Second, 1 << 30: time.Minute} {
		if got := b.After(earlier); got != want {
			t.Errorf("after %d delays comes %s, want %s", earlier, got, want)
		}
	}
}

package images

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/host/scheduler/progress"
	"keelson.dev/keelson/sdk/private/retry"
)

func testQueue(t *testing.T, width int) *queue {
	return newQueue(t.Context(), hclog.NewNullLogger(), func() int { return width }, time.Minute)
}

// moving takes a number of seconds, and shows progress in each.
func moving(name string, seconds int, began func(string)) []work {
	return []work{{key: name, image: name, run: func(ctx context.Context, m *meter) error {
		began(name)
		for range seconds {
			if retry.Sleep(ctx, time.Second) != nil {
				return ctx.Err()
			}
			m.advance(1)
		}
		return nil
	}}}
}

func TestJobsAreSharedAndRunByPriority(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := testQueue(t, 1)
		var order []string
		began := func(name string) { order = append(order, name) }
		q.submit(9, moving("first", 1, began))
		last := q.submit(background, moving("last", 1, began))
		q.submit(background, moving("promoted", 1, began))
		q.submit(5, moving("five", 1, began))
		q.submit(1, moving("promoted", 1, began))
		err := q.await(t.Context(), last)
		if want := []string{"first", "promoted", "five", "last"}; err != nil || !slices.Equal(order, want) {
			t.Errorf("ran %v (%v), want %v", order, err, want)
		}
	})
}

func TestAMovingJobOutlivesItsCallerAndTheFreezeLimit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q, starts, tokens := testQueue(t, 2), 0, map[string]bool{}
		slow := moving("slow", 600, func(string) { starts++ })
		reporting := progress.With(t.Context(), func(_, token string) { tokens[token] = true })
		impatient, cancel := context.WithTimeout(reporting, 10*time.Second)
		defer cancel()
		if err := q.await(impatient, q.submit(0, slow)); !errors.Is(err, context.DeadlineExceeded) || len(tokens) < 10 {
			t.Errorf("got %v after %d tokens", err, len(tokens))
		}
		if err := q.await(t.Context(), q.submit(0, slow)); err != nil || starts != 1 {
			t.Errorf("got %v after %d starts", err, starts)
		}
	})
}

func TestAFrozenJobIsStartedAgain(t *testing.T) {
	for freezes, want := range map[int]error{attempts - 1: nil, attempts: errFrozen} {
		synctest.Test(t, func(t *testing.T) {
			q, starts := testQueue(t, 1), make(chan struct{}, attempts)
			frozen := work{run: func(context.Context, *meter) error {
				if starts <- struct{}{}; len(starts) <= freezes {
					<-t.Context().Done() // deaf to its own context
				}
				return nil
			}}
			if err := q.await(t.Context(), q.submit(0, []work{frozen})); !errors.Is(err, want) {
				t.Errorf("after %d freezes: got %v, want %v", freezes, err, want)
			}
		})
	}
}

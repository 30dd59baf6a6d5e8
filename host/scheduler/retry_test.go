package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/host/scheduler/progress"
	"keelson.dev/keelson/sdk"
)

func TestRetriesForEverWithCappedJitter(t *testing.T) {
	simulate(t, func(r *rig) {
		d := r.driver("d")
		d.onApply = func(context.Context) error { return errors.New("no") }
		r.run(d)
		r.pass(24 * time.Hour)
		at, late := d.appliedAt(), map[time.Duration]bool{}
		for i := 1; i < len(at); i++ {
			gap := at[i] - at[i-1]
			if gap > scheduler.MaxDelay || (i == 1 && gap > time.Second) || (i > 15 && gap < scheduler.MaxDelay/2) {
				r.Fatalf("gap %d is %s", i, gap)
			}
			late[gap] = true
		}
		if len(late) < 200 {
			r.Errorf("only %d different gaps in a day", len(late))
		}
	})
}

func TestChangeBringsARetryForward(t *testing.T) {
	simulate(t, func(r *rig) {
		d := r.driver("d")
		failure := sdk.Permanent(errors.New("no image"))
		d.onApply = func(context.Context) error { return failure }
		r.run(d)
		r.pass(time.Hour)
		applies := len(d.appliedAt())
		failure = nil
		d.set(sdk.Ready(), nil)
		r.pass(time.Second)
		r.expect(d, scheduler.Ready, applies+1)
	})
}

func TestConstantChangeDoesNotDefeatTheBackoff(t *testing.T) {
	simulate(t, func(r *rig) {
		d := r.driver("d")
		d.onApply = func(context.Context) error { return errors.New("no") }
		r.run(d)
		for range 3600 {
			d.set(sdk.Waiting("x"), nil)
			r.pass(time.Second)
		}
		if applies := len(d.appliedAt()); applies > 45 {
			r.Errorf("%d applies in an hour", applies)
		}
	})
}

func TestFlappingBacksOff(t *testing.T) {
	simulate(t, func(r *rig) {
		d := r.driver("d")
		d.onApply = d.fix
		r.run(d)
		for range 600 {
			d.set(sdk.Drifted("taken"), nil)
			r.pass(time.Second)
		}
		if applies := len(d.appliedAt()); applies < 10 || applies > 25 {
			r.Errorf("%d repairs in ten minutes", applies)
		}
	})
}

func TestDriftWhileWaitingIsAppliedAgain(t *testing.T) {
	simulate(t, func(r *rig) {
		d := r.driver("d")
		d.onApply = func(context.Context) error { d.set(sdk.Waiting("its pod"), nil); return nil }
		r.run(d)
		d.set(sdk.Drifted("gone"), nil)
		r.pass(time.Second)
		r.expect(d, scheduler.Waiting, 2)
	})
}

func TestOnlyADriftThatComesBackIsAFailure(t *testing.T) {
	simulate(t, func(r *rig) {
		d := r.driver("d")
		d.onApply = func(context.Context) error { d.set(sdk.Waiting("its pod"), nil); return nil }
		r.run(d)
		for _, step := range []struct{ drift, failure string }{
			{"past etcd", ""}, {"past the server", ""}, {"past etcd", "past etcd"},
		} {
			d.set(sdk.Drifted("%s", step.drift), nil)
			r.pass(time.Second)
			if got := r.status(d).Failure; got != step.failure {
				r.Errorf("after %q the failure is %q, want %q", step.drift, got, step.failure)
			}
		}
		r.expect(d, scheduler.Waiting, 4)
	})
}

func TestADriftThatIsAlwaysNewBacksOff(t *testing.T) {
	simulate(t, func(r *rig) {
		d := r.driver("d")
		d.onApply = func(context.Context) error { d.set(sdk.Drifted("gone at %s", time.Now()), nil); return nil }
		r.run(d)
		r.pass(time.Hour)
		if applies := len(d.appliedAt()); applies > 55 {
			r.Errorf("%d applies in an hour", applies)
		}
	})
}

func TestProgressOutlivesTheStallAndAFreezeIsNamed(t *testing.T) {
	var log strings.Builder
	simulateLogged(t, hclog.New(&hclog.LoggerOptions{Output: &log}), func(r *rig) {
		d := r.driver("d")
		d.set(sdk.Waiting("the pull"), nil)
		r.run(d)
		for i := range 300 {
			r.pass(time.Second)
			d.set(sdk.Waiting("the pull").WithProgress(fmt.Sprint(i, " MB")), nil)
		}
		r.pass(stall - time.Millisecond)
		r.expect(d, scheduler.Waiting, 1)
		r.pass(time.Second)
		r.expect(d, scheduler.Waiting, 2)
		got, want := r.status(d).Failure, `stalled: no progress for 1m0s while waiting for the pull (at "299 MB")`
		if got != want {
			r.Errorf("got %q, want %q", got, want)
		}
	})
	moves, halves := strings.Count(log.String(), "d: waiting"), strings.Count(log.String(), "half the stall limit")
	if moves < 50 || moves > 65 || halves != 1 {
		t.Errorf("logged %d moves and %d warnings", moves, halves)
	}
}

func TestCeilingEndsEndlessProgress(t *testing.T) {
	simulate(t, func(r *rig) {
		d := r.driver("d")
		d.onApply = func(ctx context.Context) error {
			for i := 0; sleep(ctx, stall/2) == nil; i++ {
				progress.Report(ctx, "an import", fmt.Sprint(i))
			}
			return ctx.Err()
		}
		r.run(d)
		r.pass(ceiling - time.Millisecond)
		r.expect(d, scheduler.Applying, 1)
		r.pass(time.Second)
		r.expect(d, scheduler.Applying, 2)
		got := r.status(d).Failure
		if !strings.HasPrefix(got, "not ready within its ceiling of 10m0s while waiting for an import") {
			r.Errorf("failure %q", got)
		}
	})
}

func TestSilentApplyIsCancelledAtTheStall(t *testing.T) {
	simulate(t, func(r *rig) {
		d := r.driver("d").taking(time.Hour)
		r.run(d)
		r.pass(stall + time.Second)
		r.expect(d, scheduler.Applying, 2)
	})
}

func TestRandomGraphsWithRandomFailuresConverge(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			simulate(t, func(r *rig) {
				random := rand.New(rand.NewPCG(seed, 0))
				drivers := randomGraph(r, random)
				r.run(drivers...)
				for range 40 {
					r.pass(time.Duration(random.Int64N(int64(time.Minute))))
					switch d := drivers[random.IntN(len(drivers))]; random.IntN(3) {
					case 0:
						d.set(sdk.Drifted("gone"), nil)
					case 1:
						d.set(sdk.Waiting("a pod"), nil)
					default:
						d.Revision += "+"
						r.run(drivers...)
					}
				}
				r.pass(3 * time.Hour)
				for _, d := range drivers {
					r.expect(d, scheduler.Ready, max(len(d.appliedAt()), 1))
				}
			})
		})
	}
}

// randomGraph's tasks fail or hang a few times, and never start before their needs have been ready.
func randomGraph(r *rig, random *rand.Rand) []*driver {
	var drivers []*driver
	for i := range 15 {
		var needs []*driver
		d := r.driver(fmt.Sprint("t", i))
		for _, earlier := range drivers {
			if random.IntN(4) == 0 {
				needs, d.Waits = append(needs, earlier), append(d.Waits, scheduler.Wait{On: earlier.Name})
			}
		}
		failures, takes := random.IntN(4), time.Duration(random.Int64N(int64(2*stall)))
		d.onApply = func(ctx context.Context) error {
			for _, need := range needs {
				if r.status(need).FirstReady.IsZero() {
					r.Errorf("%s started before %s was ready", d.Name, need.Name)
				}
			}
			if failures--; failures >= 0 {
				return errors.Join(sleep(ctx, takes), errors.New("no"))
			}
			return d.fix(ctx)
		}
		drivers = append(drivers, d)
	}
	return drivers
}

func TestOnlyACallThatOutlivesItsCancellationIsStuck(t *testing.T) {
	simulate(t, func(r *rig) {
		slow, deaf := r.driver("slow").taking(time.Hour), r.driver("deaf")
		release := make(chan struct{})
		defer close(release)
		deaf.onApply = func(context.Context) error { <-release; return nil }
		r.run(slow, deaf)
		r.pass(stall + time.Second)
		if name, stuck := r.scheduler.Stuck(time.Minute); stuck {
			r.Fatalf("%s is stuck too soon", name)
		}
		r.pass(time.Minute)
		if name, _ := r.scheduler.Stuck(time.Minute); name != "deaf" {
			r.Fatalf("stuck is %q", name)
		}
	})
}

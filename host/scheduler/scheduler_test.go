package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/sdk"
)

func TestTaskStartsTheMomentItsNeedsAreReady(t *testing.T) {
	simulate(t, func(r *rig) {
		slow, quick := r.driver("slow").taking(50*time.Second), r.driver("quick").taking(time.Second)
		second, last := r.driver("second", "quick"), r.driver("last", "second", "slow")
		r.run(slow, quick, second, last)
		r.pass(10 * time.Second)
		if got := r.status(last).BlockedBy; len(got) != 1 || got[0] != "slow" {
			r.Errorf("last is blocked by %v", got)
		}
		r.pass(time.Minute)
		r.expect(last, scheduler.Ready, 1)
		if second.appliedAt()[0] != time.Second || last.appliedAt()[0] != 50*time.Second {
			r.Errorf("second started at %s and last at %s", second.appliedAt(), last.appliedAt())
		}
	})
}

func TestIdleTaskIsCheckedEveryFiveMinutesOrWhenItAsks(t *testing.T) {
	simulate(t, func(r *rig) {
		idle, eager := r.driver("idle"), r.driver("eager")
		eager.set(sdk.Ready().WithRecheck(time.Minute), nil)
		r.run(idle, eager)
		r.pass(time.Hour)
		r.expect(idle, scheduler.Ready, 1)
		if idle.checks.Load() != 13 || eager.checks.Load() != 61 {
			r.Errorf("%d and %d checks in an hour", idle.checks.Load(), eager.checks.Load())
		}
	})
}

func TestOnlyAReadyTaskHasItsOwnPeriod(t *testing.T) {
	simulate(t, func(r *rig) {
		ready, asking, waiting := r.driver("ready"), r.driver("asking"), r.driver("waiting")
		ready.ReadyPeriod, asking.ReadyPeriod, waiting.ReadyPeriod = time.Hour, time.Hour, time.Hour
		waiting.Stall, waiting.Ceiling = 2*time.Hour, 2*time.Hour
		asking.set(sdk.Ready().WithRecheck(10*time.Minute), nil)
		waiting.set(sdk.Waiting("a card"), nil)
		r.run(ready, asking, waiting)
		r.pass(time.Hour)
		if ready.checks.Load() != 2 || asking.checks.Load() != 7 || waiting.checks.Load() != 13 {
			r.Errorf("%d, %d and %d checks in an hour", ready.checks.Load(), asking.checks.Load(), waiting.checks.Load())
		}
	})
}

func TestFrequentChecksFallIntoStep(t *testing.T) {
	simulate(t, func(r *rig) {
		d := r.driver("late")
		d.set(sdk.Ready().WithRecheck(30*time.Second), nil)
		r.pass(7 * time.Second)
		r.run(d)
		r.pass(52 * time.Second)
		before := d.checks.Load()
		if r.pass(time.Second); before != 2 || d.checks.Load() != 3 {
			r.Errorf("%d checks before the full minute, and %d at it", before, d.checks.Load())
		}
	})
}

func TestBurstOfChangesIsCoalesced(t *testing.T) {
	simulate(t, func(r *rig) {
		d := r.driver("d")
		r.run(d)
		for range 1000 {
			d.set(sdk.Ready(), nil)
			r.pass(100 * time.Microsecond)
		}
		r.pass(time.Second)
		if checks := d.checks.Load(); checks < 2 || checks > 8 {
			r.Errorf("%d checks for 1000 changes in 100 ms", checks)
		}
	})
}

func TestASlowCheckOfAReadyComponentLeavesMostOfTheTimeToOthers(t *testing.T) {
	simulate(t, func(r *rig) {
		d := r.driver("d")
		d.checkTakes = 2 * time.Second
		r.run(d)
		for range 100 {
			d.set(sdk.Ready(), nil)
			r.pass(time.Second)
		}
		if checks := d.checks.Load(); checks < 9 || checks > 12 {
			r.Errorf("%d checks of 2 s in 100 s, want a fifth of the time", checks)
		}
		d.set(sdk.Waiting("its pod"), nil)
		r.pass(13 * time.Second)
		r.expect(d, scheduler.Waiting, 2)
	})
}

func TestRepairLeavesDependentsRunningButBlocksTheirApply(t *testing.T) {
	simulate(t, func(r *rig) {
		base, top := r.driver("base"), r.driver("top", "base")
		top.onApply = top.fix
		r.run(base, top)
		base.set(sdk.Waiting("its pod"), nil)
		r.pass(time.Second)
		r.expect(base, scheduler.Waiting, 2)
		r.expect(top, scheduler.Ready, 1)
		top.set(sdk.Drifted("gone"), nil)
		r.pass(time.Second)
		r.expect(top, scheduler.Blocked, 1)
		base.set(sdk.Ready(), nil)
		r.pass(time.Second)
		r.expect(top, scheduler.Ready, 2)
	})
}

func TestACheckErrorTriggersNothing(t *testing.T) {
	simulate(t, func(r *rig) {
		d := r.driver("d")
		r.run(d)
		d.set(sdk.Status{}, errors.New("no answer"))
		r.pass(time.Hour)
		r.expect(d, scheduler.Unknown, 1)
		d.set(sdk.Ready(), nil)
		r.pass(time.Second)
		r.expect(d, scheduler.Ready, 1)
	})
}

func TestReadyNeedsThisBootsApply(t *testing.T) {
	simulate(t, func(r *rig) {
		d := r.driver("d")
		d.onApply = func(context.Context) error { return errors.New("no module") }
		r.run(d)
		r.expect(d, scheduler.Retrying, 1)
		if got := r.status(d).Message; got != "no module" {
			r.Errorf("message %q", got)
		}
	})
}

func TestBestEffortDelaysItsTargetByItsLimitOnce(t *testing.T) {
	simulate(t, func(r *rig) {
		base, stuck, target := r.driver("base").taking(30*time.Second), r.driver("stuck"), r.driver("target", "base")
		stuck.set(sdk.Waiting("hardware"), nil)
		target.Waits = append(target.Waits, scheduler.Wait{On: "stuck", Limit: stall})
		target.onApply = target.fix
		r.run(base, stuck, target)
		r.pass(30*time.Second + stall - time.Millisecond)
		r.expect(target, scheduler.Blocked, 0)
		r.pass(time.Second)
		r.expect(target, scheduler.Ready, 1)
		target.set(sdk.Drifted("gone"), nil)
		r.pass(time.Second)
		r.expect(target, scheduler.Ready, 2)
	})
}

func TestAnExcludedTaskBlocksOnlyHardWaits(t *testing.T) {
	simulate(t, func(r *rig) {
		broken, hard, soft := r.driver("broken"), r.driver("hard", "broken"), r.driver("soft")
		broken.Fault = "bad file"
		soft.Waits = []scheduler.Wait{{On: "broken", Limit: stall}}
		r.run(broken, hard, soft)
		r.expect(broken, scheduler.Excluded, 0)
		r.expect(hard, scheduler.Blocked, 0)
		r.expect(soft, scheduler.Ready, 1)
		broken.Fault = ""
		r.run(broken, hard, soft)
		r.expect(hard, scheduler.Ready, 1)
	})
}

func TestNobodyWaitsOutABestEffortTaskThatCannotWork(t *testing.T) {
	simulate(t, func(r *rig) {
		module, driver, target := r.driver("module"), r.driver("driver", "module"), r.driver("target")
		module.onApply = func(context.Context) error { return sdk.Permanent(errors.New("no module")) }
		target.Waits = []scheduler.Wait{{On: "driver", Limit: stall}}
		r.run(module, driver, target)
		r.expect(target, scheduler.Ready, 1)
	})
}

func TestWhatATaskSaysAndAsksIsBounded(t *testing.T) {
	simulate(t, func(r *rig) {
		long := strings.Repeat("x", 1<<20)
		talker, eager := r.driver("talker"), r.driver("eager")
		talker.set(sdk.Status{Message: long, Warnings: slices.Repeat([]string{long}, 100)}, nil)
		eager.set(sdk.Ready().WithRecheck(1), nil)
		r.run(talker, eager)
		r.pass(10 * time.Second)
		if size := len(fmt.Sprint(r.status(talker))); size > 64<<10 || eager.checks.Load() != 11 {
			r.Errorf("a status of %d bytes, and %d checks in 10 s", size, eager.checks.Load())
		}
	})
}

func TestUpdateAppliesOnlyNewRevisions(t *testing.T) {
	simulate(t, func(r *rig) {
		same, changed, busy := r.driver("same"), r.driver("changed"), r.driver("busy").taking(30*time.Second)
		r.run(same, changed, busy)
		changed.Revision, busy.Revision = "2", "2"
		r.run(same, changed, busy)
		r.expect(same, scheduler.Ready, 1)
		r.expect(changed, scheduler.Ready, 2)
		r.expect(busy, scheduler.Applying, 2)
		if failure := r.status(busy).Failure; failure != "" {
			r.Errorf("being superseded counts as the failure %q", failure)
		}
	})
}

func TestTaskThatReturnsWaitsForItsOldApply(t *testing.T) {
	simulate(t, func(r *rig) {
		d := r.driver("d")
		d.onApply = func(context.Context) error { return sleep(context.Background(), 10*time.Second) }
		r.run(d)
		r.run()
		r.run(d)
		r.pass(20 * time.Second)
		r.expect(d, scheduler.Ready, 2)
	})
}

func TestChangedOutputAppliesItsReadersAgain(t *testing.T) {
	simulate(t, func(r *rig) {
		source, reader, other := r.driver("source"), r.driver("reader", "source"), r.driver("other", "source")
		source.set(sdk.Ready().WithOutput("address", "a"), nil)
		var seen string
		reader.onApply = func(ctx context.Context) error {
			seen += r.scheduler.Outputs(ctx, "source")["address"]
			return nil
		}
		r.run(source, reader, other)
		source.set(sdk.Ready().WithOutput("address", "b"), nil)
		r.pass(time.Second)
		r.expect(reader, scheduler.Ready, 2)
		r.expect(other, scheduler.Ready, 1)
		if seen != "ab" {
			r.Errorf("the reader saw %q", seen)
		}
	})
}

func TestAPausedTaskIsCheckedButNotApplied(t *testing.T) {
	simulate(t, func(r *rig) {
		d, top := r.driver("d"), r.driver("top", "d")
		d.Paused, d.onApply = "paused", d.fix
		r.run(d, top)
		r.expect(d, scheduler.Ready, 0)
		r.expect(top, scheduler.Ready, 1)
		d.set(sdk.Drifted("gone"), nil)
		r.pass(time.Hour)
		r.expect(d, scheduler.Paused, 0)
		d.Paused = ""
		r.run(d, top)
		r.expect(d, scheduler.Ready, 1)
	})
}

func TestRecheckRunsEveryCheckAtOnce(t *testing.T) {
	simulate(t, func(r *rig) {
		d := r.driver("certificates")
		r.run(d)
		r.pass(time.Second)
		before := d.checks.Load()
		r.scheduler.Recheck()
		r.pass(time.Second)
		if r.expect(d, scheduler.Ready, 1); d.checks.Load() != before+1 {
			r.Fatalf("%d Checks became %d", before, d.checks.Load())
		}
	})
}

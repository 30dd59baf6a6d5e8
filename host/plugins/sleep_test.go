package plugins_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"keelson.dev/keelson/host/hosttest/misbehave"
	"keelson.dev/keelson/host/plugins"
	"keelson.dev/keelson/sdk"
)

// drowsy has a stateless plugin sleep whenever it can.
func drowsy(o *plugins.Options) { o.Timing.Poll, o.Timing.Linger = time.Millisecond, time.Nanosecond }

func (r *rig) sleeps(process *plugins.Process) {
	r.Helper()
	r.eventually("the plugin to sleep", func() bool { return process.Status().Asleep })
}

// whileAnotherSleeps shows that a process stays, with no guess at how long to wait for it.
func (r *rig) whileAnotherSleeps(process *plugins.Process) {
	r.Helper()
	before := process.Status().PID
	r.sleeps(r.start("another", misbehave.Stateless))
	if now := process.Status(); before == 0 || now.PID != before {
		r.Errorf("process %d has not stayed: %+v", before, now)
	}
}

func (r *rig) undisturbed(process *plugins.Process) {
	r.Helper()
	if status := process.Status(); !status.Running || status.Restarts != 0 || status.Fault != "" ||
		r.log.String() != "" || len(r.changes) > 0 {
		r.Errorf("got %+v, %d changes and the log %q", status, len(r.changes), r.log)
	}
}

func TestAStatelessPluginSleepsAndWakesUnseen(t *testing.T) {
	r := newRig(t, drowsy)
	process := r.start("light", misbehave.Stateless)
	component := r.describe(process, `{"note": "kept"}`)
	first := must(strconv.Atoi(r.output(component, "pid")))
	r.sleeps(process)
	r.dies(first)
	if status := process.Status(); status.PID != 0 || status.Version != "1.2.3" || status.SHA256 == "" {
		t.Errorf("asleep, it has the status %+v", status)
	}
	r.undisturbed(process)
	if note := r.output(component, "note"); note != "kept" {
		t.Errorf("the new process has the note %q", note)
	}
	r.sleeps(process)
	r.ok(component.Guard(t.Context(), &sdk.Host{}, sdk.Disruption{}))
	r.sleeps(process)
	if note := r.output(r.describe(process, `{"note": "new"}`), "note"); note != "new" {
		t.Errorf("described while asleep, it has the note %q", note)
	}
	r.sleeps(process)
	r.undisturbed(process)

	process.Stop()
	r.down(process, second(component.Check(t.Context(), &sdk.Host{})), "has been stopped")
}

func TestAPluginThatSaysNothingStays(t *testing.T) {
	r := newRig(t, drowsy)
	process := r.start("heavy", misbehave.Well)
	r.describe(process, "{}")
	r.whileAnotherSleeps(process)
}

func TestNoCallMeetsASleep(t *testing.T) {
	r := newRig(t, drowsy)
	process := r.start("light", misbehave.Stateless)
	component := r.describe(process, "{}")
	seen := map[string]bool{}
	for round := 0; len(seen) < 20; round++ {
		var callers sync.WaitGroup
		for caller := range 3 {
			callers.Go(func() {
				time.Sleep(time.Duration(round%10*caller) * 200 * time.Microsecond) // around the next poll
				if err := component.Guard(t.Context(), &sdk.Host{}, sdk.Disruption{}); err != nil {
					t.Error(err)
				}
			})
		}
		callers.Wait()
		seen[r.output(component, "pid")] = true
	}
	r.undisturbed(process)
}

func TestAnOpenCallKeepsThePluginAwake(t *testing.T) {
	r := newRig(t, drowsy)
	process := r.start("light", misbehave.Stateless)
	command := r.describe(process, "{}").Commands[0]
	r.sleeps(process)
	input, typed := io.Pipe()
	var output bytes.Buffer
	ended := make(chan error)
	go func() { ended <- command.Run(t.Context(), &sdk.Host{}, sdk.Invocation{Stdin: input, Stdout: &output}) }()
	r.ok(second(io.WriteString(typed, "hello")))
	r.whileAnotherSleeps(process)
	if r.ok(errors.Join(typed.Close(), <-ended)); output.String() != "hello" {
		t.Errorf("the command printed %q", &output)
	}
}

func TestWakingChecksTheFileAgain(t *testing.T) {
	r := newRig(t, drowsy)
	sum := r.start("light", misbehave.Stateless)
	r.sleeps(sum)
	process := r.Start("light", plugins.Limits{SHA256: sum.Status().SHA256})
	component := r.describe(process, "{}")
	r.sleeps(process)
	misbehave.Install(t, r.options.Dir, "light", misbehave.Well)
	r.down(process, second(component.Check(t.Context(), &sdk.Host{})), "the board pins")
	if status := process.Status(); status.Running || status.Asleep {
		t.Errorf("got %+v", status)
	}
}

func TestAPluginThatWakesAsANewFileIsStillOutdated(t *testing.T) {
	r := newRig(t, drowsy)
	process := r.start("light", misbehave.Stateless)
	component := r.describe(process, "{}")
	r.sleeps(process)
	misbehave.Install(t, r.options.Dir, "light", misbehave.Stateless)
	if r.output(component, "pid"); !process.Outdated() {
		t.Error("a reload would not apply the new plugin")
	}
}

func TestNothingActsOnADescriptionThatTheHostHasNotSeen(t *testing.T) {
	asked := make(chan string, 10)
	r := newRig(t, drowsy, func(o *plugins.Options) { o.Redescribe = func(name string) { asked <- name } })
	const config = `{"file": "/list"}`
	r.ok(os.WriteFile(r.options.Dir+"/list", []byte("a b"), 0o600))
	process := r.start("light", misbehave.Stateless)
	component := r.describe(process, config)
	r.sleeps(process)
	r.ok(os.WriteFile(r.options.Dir+"/list", []byte("a"), 0o600))
	for range 2 {
		r.down(process, component.Apply(t.Context(), &sdk.Host{}), "describes itself differently")
	}
	if len(asked) != 1 || strings.Contains(r.log.String(), "applying") {
		t.Errorf("the host was told %d times, and the log is %q", len(asked), r.log)
	}
	r.describe(process, config)
	r.ok(component.Apply(t.Context(), &sdk.Host{}))
	r.whileAnotherSleeps(process)
}

func TestAPluginThatRefusesOnWakingWaitsForTheFix(t *testing.T) {
	r := newRig(t, drowsy)
	r.ok(os.WriteFile(r.options.Dir+"/list", nil, 0o600))
	process := r.start("light", misbehave.Stateless)
	component := r.describe(process, `{"file": "/list"}`)
	r.sleeps(process)
	r.ok(os.Remove(r.options.Dir + "/list"))
	r.down(process, second(component.Check(t.Context(), &sdk.Host{})), "/list is missing")
	r.whileAnotherSleeps(process)
	r.ok(os.WriteFile(r.options.Dir+"/list", nil, 0o600))
	r.output(component, "pid")
	r.sleeps(process)
}

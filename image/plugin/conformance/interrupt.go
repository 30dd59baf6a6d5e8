package conformance

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"

	"keelson.dev/keelson/host/plugins"
	"keelson.dev/keelson/sdk/plugintest/memhost"
	"keelson.dev/keelson/sdk/private/wire"
)

// callLog lists the moments at which a call can be interrupted: before each of
// its host calls, and after each that changed something but before the answer.
type callLog struct {
	mu      sync.Mutex
	moments []string
}

func (j *callLog) note(_ context.Context, moment string) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.moments = append(j.moments, fmt.Sprintf("%s (step %d)", moment, len(j.moments)+1))
}

func (j *callLog) all() []string {
	j.mu.Lock()
	defer j.mu.Unlock()
	return slices.Clone(j.moments)
}

// interruption fires at one moment, and blocks that host call until it is cancelled.
type interruption struct {
	at   int
	fire func()
	seen atomic.Int64
}

func (t *interruption) observe(ctx context.Context, _ string) {
	if t.seen.Add(1) == int64(t.at+1) {
		t.fire()
		<-ctx.Done()
	}
}

func (t *interruption) fired() bool { return t.seen.Load() > int64(t.at) }

// tally says how many of the moments were reached again.
func tally(action string, reached, moments int) finding {
	switch {
	case moments == 0:
		return Untested.because("its own code makes no host call to be %s at", action)
	case reached == 0:
		return Untested.because("its host calls did not come again, as when it has changed something outside Root")
	}
	return Passed.because("%s at %d of %d steps", action, reached, moments)
}

func (s *subject) killAtEach(ctx context.Context, moments []string, want state) (finding, error) {
	reached, end := 0, endState{subject: s, want: want}
	for i, moment := range moments {
		if err := s.startOver(ctx); err != nil {
			return finding{}, err
		}
		group := s.process.Status().PID
		if group == 0 {
			return Failed.because("%s", s.process.Fault()), nil
		}
		kill := &interruption{at: i, fire: func() { _ = syscall.Kill(-group, syscall.SIGKILL) }}
		_ = s.apply(ctx, s.name, kill.observe) // it fails, having been killed
		if !kill.fired() {
			continue
		}
		reached++
		err := s.restart(ctx)
		if err == nil {
			err = s.apply(ctx, s.name, nil)
		}
		if err != nil {
			return Failed.because("killed %s, %s", moment, classify("it could not finish", err).detail), nil
		}
		if wrong, err := end.mismatches(ctx); err != nil || len(wrong) > 0 {
			return Failed.because("killed %s and applied again, it ended up different in: %s", moment, some(wrong)), err
		}
	}
	result := tally("killed", reached, len(moments))
	if len(end.varying) > 0 {
		result.detail += fmt.Sprintf("; not compared, as they differ on every run: the contents of %s", some(end.varying))
	}
	return result, nil
}

// endState is what an undisturbed Apply leaves.
type endState struct {
	*subject
	want state
	// varying names what has new content each time, such as a key.
	varying []string
}

// mismatches blames the kill only for what another undisturbed Apply gets right.
func (e *endState) mismatches(ctx context.Context) ([]string, error) {
	got := e.state()
	unexplained := func() []string {
		return slices.DeleteFunc(e.want.differences(got), func(name string) bool {
			return slices.Contains(e.varying, name) && got.has(name) == e.want.has(name)
		})
	}
	if len(unexplained()) == 0 {
		return nil, nil
	}
	if err := e.startOver(ctx); err != nil {
		return nil, err
	}
	if err := e.apply(ctx, e.name, nil); err != nil {
		return nil, fmt.Errorf("an Apply that worked before failed on the same device: %w", err)
	}
	e.varying = slices.Compact(slices.Sorted(slices.Values(append(e.varying, e.want.differences(e.state())...))))
	return unexplained(), nil
}

// cancelAtEach leaves a new process on the device as it was before the component.
func (s *subject) cancelAtEach(ctx context.Context, moments []string) (finding, error) {
	reached := 0
	reset := s.startOver
	for i, moment := range moments {
		if err := reset(ctx); err != nil {
			return finding{}, err
		}
		// On a device, too, the same process tries again after a cancellation.
		reset = func(context.Context) error { return s.rewind() }
		fired, err := cancelAt(ctx, i, func(ctx context.Context, observe memhost.Observer) error {
			return s.apply(ctx, s.name, observe)
		})
		if err != nil {
			return Failed.because("Apply was cancelled %s: %v", moment, err), s.startOver(ctx)
		}
		if fired {
			reached++
		}
	}
	return tally("cancelled", reached, len(moments)), s.startOver(ctx)
}

func (s *subject) cancelCheck(ctx context.Context) finding {
	check := func(ctx context.Context, observe memhost.Observer) error {
		_, err := s.check(ctx, s.name, observe)
		return err
	}
	var moments callLog
	_ = check(ctx, moments.note) // checkReadOnly has reported its errors
	reached := 0
	for i, moment := range moments.all() {
		fired, err := cancelAt(ctx, i, check)
		if err == nil && s.process.Fault() != "" { // a part that waits hides another's error
			err = errors.New(s.process.Fault())
		}
		if err != nil {
			return Failed.because("Check was cancelled %s: %v", moment, errors.Join(err, s.restart(ctx)))
		}
		if fired {
			reached++
		}
	}
	return tally("cancelled", reached, len(moments.all()))
}

// cancelAt returns an error only if the plugin hung or died of the cancellation.
func cancelAt(
	ctx context.Context, at int, call func(context.Context, memhost.Observer) error,
) (fired bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	cancellation := &interruption{at: at, fire: cancel}
	if err = call(ctx, cancellation.observe); !errors.Is(err, wire.ErrStuck) && !errors.Is(err, plugins.ErrDown) {
		err = nil
	}
	return cancellation.fired(), err
}

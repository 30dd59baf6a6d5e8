package conformance

import (
	"context"
	"fmt"
	"slices"

	"keelson.dev/keelson/host/plugins"
	"keelson.dev/keelson/sdk"
)

// maxRounds allows for components that apply more as their workloads come up.
const maxRounds = 5

// checkComponent leaves the component applied, for those that come after it.
func (c *checker) checkComponent(ctx context.Context, name string) error {
	rewind, err := c.save()
	if err != nil {
		return err
	}
	s := &subject{checker: c, name: name, rewind: rewind}
	s.readOnly = Untested.because("it has no Check or Render of its own")
	_, _ = s.checkReadOnly(ctx) // a Check may come before any Apply
	if err := s.startOver(ctx); err != nil {
		return err
	}
	var moments callLog
	if err := c.apply(ctx, name, moments.note); err != nil {
		c.report.add(name, classify("Apply", err), Applies)
		c.report.add(name, s.readOnly, ReadOnlyCheck)
		c.report.add(name, Blocked.because("Apply failed"), Idempotent, BecomesReady, Cancellable, Killable)
		return s.startOver(ctx)
	}
	applied := c.state()
	idempotent := s.applyAgain(ctx)
	killable, err := s.killAtEach(ctx, moments.all(), applied)
	if err != nil {
		return err
	}
	cancellable, err := s.cancelAtEach(ctx, moments.all())
	if err != nil {
		return err
	}
	ready := s.converge(ctx)
	if cancellable.outcome != Failed {
		cancellable = cancellable.or(s.cancelCheck(ctx))
	}
	c.report.add(name, passed(), Applies)
	c.report.add(name, s.readOnly, ReadOnlyCheck)
	c.report.add(name, idempotent, Idempotent)
	c.report.add(name, ready, BecomesReady)
	c.report.add(name, cancellable, Cancellable)
	c.report.add(name, killable, Killable)
	if c.stateless {
		c.report.add(name, s.checkInNewProcess(ctx), Stateless)
	}
	return nil
}

// subject is the component under test.
type subject struct {
	*checker
	name   string
	rewind func() error
	// readOnly gathers what every Check has shown.
	readOnly finding
}

// startOver gives a new process the device as it was before this component.
func (s *subject) startOver(ctx context.Context) error {
	s.process.Stop()
	if err := s.rewind(); err != nil {
		return err
	}
	return s.restart(ctx)
}

// checkReadOnly calls Check, and notes whether it wrote.
func (s *subject) checkReadOnly(ctx context.Context) (sdk.Status, error) {
	before := files(s.dir.root(), true)
	status, err := s.check(ctx, s.name, nil)
	c := s.component(s.name)
	switch changed := before.differences(files(s.dir.root(), true)); {
	case len(changed) > 0:
		s.readOnly = s.readOnly.or(Failed.because("it changed %s", some(changed)))
	case err != nil && classify("Check", err).outcome == Failed:
		s.readOnly = s.readOnly.or(classify("Check", err))
	case err == nil && (c.Check != nil || c.Render != nil):
		s.readOnly = s.readOnly.or(passed())
	case err != nil && s.readOnly.outcome == Untested:
		s.readOnly = Untested.because("Check could not tell: %v", err)
	}
	return status, err
}

// applyAgain tries the same process and then a new one, which remembers nothing.
func (s *subject) applyAgain(ctx context.Context) finding {
	for _, when := range []string{"at once", "after a restart"} {
		before := files(s.dir.root(), false)
		s.device.Writes()
		if err := s.apply(ctx, s.name, nil); err != nil {
			return Failed.because("%s", classify("applied again "+when, err).detail)
		}
		if changed := slices.Concat(s.device.Writes(), before.differences(files(s.dir.root(), false))); len(changed) > 0 {
			return Failed.because("applied again %s, it changed: %s", when, some(changed))
		}
		if when == "at once" {
			if err := s.restart(ctx); err != nil {
				return Failed.because("%s", classify("Describe after an Apply", err).detail)
			}
		}
	}
	return passed()
}

// checkInNewProcess compares the Check of a process that has applied the component with that of one which has not.
func (s *subject) checkInNewProcess(ctx context.Context) finding {
	if c := s.component(s.name); c.Check == nil && c.Render == nil {
		return Untested.because("it has no Check or Render of its own")
	}
	if err := s.apply(ctx, s.name, nil); err != nil {
		return classify("Apply", err)
	}
	before, err := s.check(ctx, s.name, nil)
	if err != nil {
		return Untested.because("Check could not tell: %v", err)
	} else if plugins.KeepsProcess(before) {
		return Untested.because("it asks for a Check in %s, so it stays in memory", before.RecheckIn)
	}
	if err := s.restart(ctx); err != nil {
		return Failed.because("%s", classify("Describe after an Apply", err).detail)
	}
	after, err := s.check(ctx, s.name, nil)
	if err != nil {
		return Failed.because("%s", classify("Check in a new process", err).detail)
	}
	if changed := answerOf(before).differences(answerOf(after)); len(changed) > 0 {
		return Failed.because("in a new process, Check differs in: %s", some(changed))
	}
	return passed()
}

// answerOf leaves out the texts, which may say how long something has taken.
func answerOf(status sdk.Status) state {
	answer := state{"Ready": fmt.Sprint(status.Ready), "Drifted": fmt.Sprint(status.Drifted)}
	answer["Warnings"] = fmt.Sprint(len(status.Warnings))
	for key, value := range status.Outputs {
		answer["output "+key] = value
	}
	return answer
}

// converge applies the component, brings its workloads up and publishes its outputs.
func (s *subject) converge(ctx context.Context) finding {
	var status sdk.Status
	for round := 0; round == 0 || (status.Drifted && round < maxRounds); round++ {
		err := s.apply(ctx, s.name, nil)
		if err != nil {
			return classify("Apply", err)
		}
		s.device.Kube.MarkReady()
		if status, err = s.checkReadOnly(ctx); err != nil {
			return classify("Check", err)
		}
	}
	switch {
	case status.Drifted:
		return Failed.because("Check asks for another Apply after each of %d, so a device would repair it for ever: %s",
			maxRounds, status.Message)
	case !status.Ready:
		return Untested.because("it waits for %s", status.Message)
	}
	for _, from := range append([]string{s.name}, s.component(s.name).Provides...) {
		for key, value := range status.Outputs {
			s.device.Facts.SetOutput(from, key, value)
		}
	}
	return passed()
}

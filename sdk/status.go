package sdk

import (
	"fmt"
	"maps"
	"slices"
	"time"
)

// Status is what a Check saw. Make one with [Ready], [Waiting] or [Drifted].
type Status struct {
	// Ready means that a workload can use the component, on this node and in this boot.
	Ready bool
	// Message is what the component waits for, phrased to follow "waiting
	// for", or for drift what is wrong.
	Message string
	// Drifted asks for an Apply now, because waiting will not help.
	Drifted bool
	// Progress is an opaque token; the stall limit starts again whenever it
	// changes. Keep it sorted and free of clocks and restart counts: a token
	// that flaps hides a stall. Empty means the Message.
	Progress string
	// Warnings are shown in status but do not affect readiness.
	Warnings []string
	// Outputs are small values for dependents, published while Ready. A change
	// applies the dependents that read them again. They are never secret.
	Outputs map[string]string
	// RecheckIn asks for another Check by then, for what the host cannot
	// watch, such as an answer on a socket.
	RecheckIn time.Duration
}

// Ready reports that the component works, on this node and in this boot.
func Ready() Status { return Status{Ready: true} }

// Waiting reports what is outstanding: Waiting("etcd to answer on %s", address).
func Waiting(format string, args ...any) Status {
	return Status{Message: fmt.Sprintf(format, args...)}
}

// Drifted reports something that only an Apply will repair: Drifted("%s is gone", path).
func Drifted(format string, args ...any) Status {
	return Status{Message: fmt.Sprintf(format, args...), Drifted: true}
}

// WithProgress sets the progress token.
func (s Status) WithProgress(token string) Status {
	s.Progress = token
	return s
}

// WithWarning adds a warning.
func (s Status) WithWarning(format string, args ...any) Status {
	s.Warnings = append(slices.Clip(s.Warnings), fmt.Sprintf(format, args...))
	return s
}

// WithOutput adds an output.
func (s Status) WithOutput(key, value string) Status {
	outputs := map[string]string{}
	maps.Copy(outputs, s.Outputs)
	outputs[key] = value
	s.Outputs = outputs
	return s
}

// WithRecheck sets RecheckIn.
func (s Status) WithRecheck(in time.Duration) Status {
	s.RecheckIn = in
	return s
}

// Token returns the progress token that is in effect.
func (s Status) Token() string {
	if s.Progress != "" {
		return s.Progress
	}
	return s.Message
}

// All combines statuses. The result is ready if all are, names the first drift
// or else the first wait, and shows progress when any part does.
func All(statuses ...Status) Status {
	all := Ready()
	for _, s := range statuses {
		all.Warnings = append(all.Warnings, s.Warnings...)
		for key, value := range s.Outputs {
			all = all.WithOutput(key, value)
		}
		if s.RecheckIn > 0 && (all.RecheckIn == 0 || s.RecheckIn < all.RecheckIn) {
			all.RecheckIn = s.RecheckIn
		}
		if s.Ready {
			continue
		}
		if all.Ready || (s.Drifted && !all.Drifted) {
			all.Message, all.Drifted = s.Message, s.Drifted
		}
		if !all.Ready {
			all.Progress += "; "
		}
		all.Ready = false
		all.Progress += s.Token()
	}
	return all
}

// Package plan builds components from planners. A planner looks at the disk and the cluster, and returns the one
// step to take next, so work that a power cut has interrupted goes on where it stopped.
package plan

import (
	"context"
	"fmt"
	"time"

	"keelson.dev/keelson/sdk"
)

// How soon to look again at what the host cannot watch.
const (
	// WhileWaiting is short, since it is on the boot's critical path several times over.
	WhileWaiting = 50 * time.Millisecond
	// WhileReady notices that something has stopped working.
	WhileReady = 30 * time.Second
	// AskPeersEvery paces a wait for another node.
	AskPeersEvery = 500 * time.Millisecond
)

const (
	// forPeers is no limit: a site's nodes may be powered on months apart.
	forPeers = 10 * 365 * 24 * time.Hour
	// maxSteps ends an Apply whose steps do not take effect.
	maxSteps = 12
)

// Step is what to do next or, if there is nothing to do, how things stand.
type Step struct {
	Status sdk.Status
	Do     func() error
}

// Done says that all is as it should be.
func Done() Step { return Step{Status: sdk.Ready()} }

// Report has nothing to do, and says how things are.
func Report(status sdk.Status) Step { return Step{Status: status} }

// Await waits for another node.
func Await(format string, args ...any) Step {
	return Step{Status: sdk.Waiting(format, args...).WithRecheck(AskPeersEvery)}
}

// Fix is the answer to what the message says is wrong.
func Fix(do func() error, format string, args ...any) Step {
	return Step{Status: sdk.Drifted(format, args...), Do: do}
}

// Refuse fails until someone changes something.
func Refuse(format string, args ...any) Step {
	return Fix(func() error { return sdk.Permanent(fmt.Errorf(format, args...)) }, format, args...)
}

// Planner looks at the disk and the cluster, and changes neither. Since it starts
// from what it finds, work that was cut off anywhere goes on where it stopped.
type Planner func(ctx context.Context, host *sdk.Host) (Step, error)

// Component follows the planner, and waits without limit.
func (p Planner) Component(name string, needs ...string) sdk.Component {
	return sdk.Component{Name: name, Needs: needs, Stall: forPeers, Ceiling: forPeers, Apply: p.Apply, Check: p.Check}
}

// BestEffort is [Planner.Component] for work that the device's readiness does not depend on.
func (p Planner) BestEffort(name string, needs ...string) sdk.Component {
	component := p.Component(name, needs...)
	component.BestEffort = true
	return component
}

// Apply takes steps until there is none to take.
func (p Planner) Apply(ctx context.Context, host *sdk.Host) error {
	for range maxSteps {
		next, err := p(ctx, host)
		if err != nil || next.Do == nil {
			return err
		}
		host.Log.Info("taking a step", "because", next.Status.Message)
		if err := next.Do(); err != nil {
			return err
		}
	}
	return nil
}

// Check reports the next step.
func (p Planner) Check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	next, err := p(ctx, host)
	return next.Status, err
}

// Stopwatch tells a planner for how long it has seen the same thing. It goes by the monotonic clock.
// The zero value is ready to use, and it is not safe for concurrent use.
type Stopwatch struct {
	seen  string
	since time.Time
}

// Observe starts the watch again unless this is what it saw last, and returns the time since the start.
func (s *Stopwatch) Observe(thing string) time.Duration {
	if s.seen != thing || s.since.IsZero() {
		s.seen, s.since = thing, time.Now()
	}
	return time.Since(s.since)
}

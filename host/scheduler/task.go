package scheduler

import (
	"context"
	"time"

	"keelson.dev/keelson/sdk"
)

// Driver does a task's work. Its calls never overlap, and return soon after
// their context ends. Check's context carries a reads.Set, and Apply's a
// progress.Reporter.
type Driver interface {
	Apply(ctx context.Context) error
	Check(ctx context.Context) (sdk.Status, error)
}

// Task is a component as the scheduler sees it.
type Task struct {
	Name string
	// Revision stands for the task's inputs: a new one is applied again.
	Revision string
	Waits    []Wait
	// Stall limits the time without progress, and Ceiling one whole attempt.
	Stall, Ceiling time.Duration
	// ReadyPeriod, if set, replaces the usual longest time between two Checks while the task is ready.
	ReadyPeriod time.Duration
	Driver      Driver

	// NotApplicable, Fault and Stopped each say why the task is not run at all.
	NotApplicable, Fault, Stopped string
	// Paused says why the task is paused: checked, but not applied.
	Paused string
}

// Wait makes a task wait for another to be ready.
type Wait struct {
	On string
	// Limit, if not zero, is how long to wait once nothing else is in the way.
	Limit time.Duration
}

// State is the step that a task is at. Its values appear in the status.
type State string

// The states.
const (
	// Blocked tasks wait for others.
	Blocked State = "blocked"
	// Applying tasks are in their Apply.
	Applying State = "applying"
	// Waiting tasks are applied and not ready yet.
	Waiting State = "waiting"
	Ready   State = "ready"
	// Unknown tasks were ready at the last Check that answered.
	Unknown State = "unknown"
	// Retrying tasks failed or stalled, and back off.
	Retrying State = "retrying"
	// Paused tasks are not ready, and are only checked.
	Paused State = "paused"
	// Stopped tasks are in no call, and begin none.
	Stopped State = "stopped"
	// NotApplicable tasks have no use on this node.
	NotApplicable State = "not-applicable"
	// Excluded tasks cannot run as they are described.
	Excluded State = "set-aside"
)

// Satisfies says whether the task's dependents may be applied.
func (s State) Satisfies() bool { return s == Ready || s == Unknown }

// Status is a task's current state and its history.
type Status struct {
	State State
	// Message is what the task waits for, or what is wrong.
	Message   string
	Progress  string
	BlockedBy []string
	Warnings  []string
	// Failure is why the last attempt ended, until the task is ready.
	Failure  string
	Failures int
	// Permanent means that the failure is one that only a change will fix.
	Permanent bool
	// Stalled means that the attempt ran out of time.
	Stalled           bool
	FailedAt, RetryAt time.Time
	// Since is when State was entered.
	Since time.Time
	// Started, Applied and FirstReady are when each first happened.
	Started, Applied, FirstReady time.Time

	// needsAction means that only someone's intervention will make the task ready.
	needsAction bool
}

// Failed says that the task has a fault which waiting will not fix.
func (s Status) Failed() bool { return s.State == Excluded || (s.State == Retrying && s.needsAction) }

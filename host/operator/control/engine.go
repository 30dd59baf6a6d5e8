package control

import "time"

// The calls that take the engine down and up. Each answers with its steps.
const (
	Stop    Stream[Switch, string] = "stop"
	Restart Stream[Switch, string] = "restart"
	Start   Stream[Switch, string] = "start"
)

// AwaitRelease returns once the lock of a stop is released, or else with a sentence about it.
const AwaitRelease Call[None, []string] = "await-release"

// Switch asks for the engine to be taken down or up. Its flags are those of an outage.
type Switch struct {
	Halt
	AllowStop, Force bool
}

// Halt holds the time limits of a stop.
type Halt struct {
	// Grace is the most that a workload gets to end.
	Grace time.Duration
	// HookTimeout is for each hook of a restart.
	HookTimeout time.Duration
}

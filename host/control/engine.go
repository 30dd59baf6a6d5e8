package control

import "time"

// The calls that take the engine down and up. Each answers with its steps.
const (
	Stop    Stream[Halt, string] = "stop"
	Restart Stream[Halt, string] = "restart"
	Start   Stream[Halt, string] = "start"
)

// Halt holds the time limits of a stop.
type Halt struct {
	// Grace is the most that a workload gets to end.
	Grace time.Duration
	// HookTimeout is for each hook of a restart.
	HookTimeout time.Duration
}

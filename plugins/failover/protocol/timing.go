// Package protocol decides when a node must reset itself, and when the others may be sure that it has. It reads no
// clock and does no I/O, so the daemon and the simulation run the same code.
//
// A node with a watchdog makes a promise: it feeds the watchdog only under a lease from a majority of the voters that
// the promise names. So once a majority has granted it nothing for long enough, that boot of the node has ended. A
// promise ends in order when a majority has waived it, and a voter never testifies against one that it has waived.
// Any two majorities share a voter, so a node is never both taken for dead and alive or free.
//
// Every time is a duration on the caller's own monotonic clock, since its [Machine] was made.
package protocol

import "time"

const (
	// Period is how often to call [Machine.Tick].
	Period = time.Second
	// WatchdogTimeout is what to ask of the watchdog. It is also the longest stall that the daemon survives.
	WatchdogTimeout = 10 * time.Second
	// MinVoters is the fewest of which one may fail.
	MinVoters = 3

	// lease counts from the moment of asking, so a late answer extends nothing.
	lease = 10 * time.Second
	// contactLimit is the age up to which an echo shows that messages pass both ways.
	contactLimit = 4 * time.Second
	// testimonyLimit is the age up to which a voter's answer counts towards a verdict.
	testimonyLimit = 2 * time.Second
	// patience is for a node that a voter has not heard since it started. After a power cut, some boot slower.
	patience = 90 * time.Second
	// markTime lets a node that came back just before it was marked show its new boot, before its pods are deleted.
	markTime = 5 * time.Second
	// armRetry paces the search for a watchdog.
	armRetry = 5 * time.Second
)

// silenceNeeded is the silence after which a node with this watchdog has surely been reset.
//
// The timeout counts twice: the daemon may stall between deciding to feed and feeding, and the kernel feeds the
// watchdog once more when the daemon dies. A twentieth is for clocks that are 2 % off in opposite directions.
func silenceNeeded(timeout time.Duration) time.Duration {
	return (lease+2*timeout)*21/20 + testimonyLimit
}

func majority(voters int) int { return voters/2 + 1 }

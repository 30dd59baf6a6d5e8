// Package plugins runs plugin executables, keeps them running, and keeps what
// goes wrong in one of them from reaching the host or the others.
package plugins

import (
	"cmp"
	"errors"
	"time"

	"github.com/hashicorp/go-hclog"
)

// ErrDown matches the error of a call to a plugin that is not running, or that
// died during the call. The error's text is the plugin's fault.
var ErrDown = errors.New("the plugin is down")

// Options configure a [Supervisor].
type Options struct {
	// Dir is the plugin folder.
	Dir string
	// RunDir gets a private folder of sockets, "plugins". One supervisor at a
	// time can use it.
	RunDir string
	Log    hclog.Logger
	// Changed, if set, is called on a goroutine of its own when a plugin has
	// gone down, has come back, or is down for a new reason.
	Changed func(name string)
	// Redescribe, if set, is called when a stateless plugin's new process describes
	// itself differently. Its calls fail until the next [Process.Describe].
	Redescribe func(name string)
	// Workstation skips the rule that only root may be able to change a plugin.
	Workstation bool
	Timing      Timing
}

// Timing contains the supervisor's timeouts and delays. A zero field takes its default.
type Timing struct {
	// Start bounds the time from exec to the answer to Info.
	Start time.Duration
	// Cancel is how long a cancelled call has to return.
	Cancel time.Duration
	// Probe is how long a busy plugin has to answer a health check.
	Probe time.Duration
	// Terminate is the time from SIGTERM to SIGKILL.
	Terminate time.Duration
	// Poll is how often a busy or growing plugin's memory and state are read.
	Poll time.Duration
	// Linger is how long a stateless plugin stays in memory after a call. One
	// that is called less often than that leaves much sooner.
	Linger time.Duration
	// FirstRetry doubles up to LastRetry. A plugin that has run for LastRetry
	// starts again from FirstRetry.
	FirstRetry, LastRetry time.Duration
}

// withDefaults allows for a slow device that starts everything at once.
func (t Timing) withDefaults() Timing {
	return Timing{
		Start:      cmp.Or(t.Start, 30*time.Second),
		Cancel:     cmp.Or(t.Cancel, 10*time.Second),
		Probe:      cmp.Or(t.Probe, 30*time.Second),
		Terminate:  cmp.Or(t.Terminate, 2*time.Second),
		Poll:       cmp.Or(t.Poll, 2*time.Second),
		Linger:     cmp.Or(t.Linger, 100*time.Second), // well beyond what KeepsProcess promises
		FirstRetry: cmp.Or(t.FirstRetry, 200*time.Millisecond),
		LastRetry:  cmp.Or(t.LastRetry, time.Minute),
	}
}

// Limits are what the board allows one plugin.
type Limits struct {
	// SHA256, if set, is the checksum that the executable must have, in hex.
	SHA256 string
	// Memory, if set, bounds [Status.Memory], in bytes.
	Memory int64
}

// Status describes a plugin's process.
type Status struct {
	Name string
	// Version and Protocol are those of the last process that came up.
	Version  string
	Protocol int
	// SHA256 is the checksum of the file that was last started, or empty if that
	// was replaced before anyone asked.
	SHA256 string
	PID    int
	// Memory is the bytes that the process alone uses, in memory or in swap.
	// Its executable, which plugins may share, and its children do not count.
	Memory   int64
	Restarts int
	// Running means that the plugin takes calls. If it is also Asleep, it has no process until the next.
	Running, Asleep bool
	// Stateless means that it may sleep.
	Stateless bool
	// Fault says in one sentence why calls fail, and is empty while they do not.
	Fault string
	// Flooded means that this process has printed more than the host takes.
	Flooded bool
}

package upgrade

import "fmt"

// Status is the progress of a node's latest request.
type Status struct {
	// Running is the version that the node has booted, committed or not.
	Running string `json:"running"`
	// Version is that of the latest request, and empty when [Idle].
	Version string `json:"version,omitempty"`
	// Retry is that of the latest request.
	Retry string `json:"retry,omitempty"`
	// By is that of the latest request.
	By string `json:"by,omitempty"`
	// Phase is how far the request has come.
	Phase Phase `json:"phase"`
	// Progress is how much of the phase is done, in percent, where that is known.
	Progress int `json:"progress,omitempty"`
	// Reason is one sentence on what the phase waits for, or why it failed.
	Reason string `json:"reason,omitempty"`
	// Failed lists the versions that fell back, oldest first.
	Failed []Failure `json:"failed,omitempty"`
}

// Failure is a version that is not tried again until someone asks.
type Failure struct {
	// Version is that of the release which fell back.
	Version string `json:"version"`
	// Reason says why it was not committed.
	Reason string `json:"reason"`
	// Retry is that of the request which failed.
	Retry string `json:"retry,omitempty"`
}

// Phase is a step of an upgrade.
type Phase string

// The phases, in the order of an upgrade that goes well.
const (
	// Idle means that there is no request.
	Idle Phase = "Idle"
	// Downloading fetches the release and verifies it.
	Downloading Phase = "Downloading"
	// Writing fills the other slot and reads it back.
	Writing Phase = "Writing"
	// Staged waits for a request without StageOnly.
	Staged Phase = "Staged"
	// Draining evicts the node's pods.
	Draining Phase = "Draining"
	// Rebooting begins when the boot order changes.
	Rebooting Phase = "Rebooting"
	// Trial runs the new release, until every required component that worked before is ready.
	Trial Phase = "Trial"
	// Committed means that the node runs the release, and will not fall back.
	Committed Phase = "Committed"
)

// The phases of an upgrade that has stopped.
const (
	// Paused waits for the next Start, with the node in service.
	Paused Phase = "Paused"
	// Held is blocked by a Guard, another node or a disruption budget, and keeps trying.
	Held Phase = "Held"
	// Refused means that the release failed a check. The boot order is unchanged.
	// A request with another URL, checksum, signature or Retry starts afresh.
	Refused Phase = "Refused"
	// FellBack runs the old release again. Only another Retry repeats the version.
	FellBack Phase = "FellBack"
)

// Failed reports whether the upgrade has ended without the new release.
func (p Phase) Failed() bool { return p == Refused || p == FellBack }

// String is one line for a person.
func (s Status) String() string {
	if s.Phase == Idle {
		return fmt.Sprintf("release %s is running, and no upgrade is under way", s.Running)
	}
	line := string(s.Phase)
	if s.Version != "" {
		line = s.Version + ": " + line
	}
	if s.Progress > 0 {
		line += fmt.Sprintf(" %d%%", s.Progress)
	}
	if s.Reason != "" {
		line += ": " + s.Reason
	}
	return line
}

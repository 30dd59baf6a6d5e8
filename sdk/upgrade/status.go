package upgrade

import "fmt"

// Status is where a node stands with its latest request.
type Status struct {
	// Running is the version that the node has booted, committed or not.
	Running string `json:"running"`
	// Version, Retry and By are those of the latest request. All are empty when [Idle].
	Version string `json:"version,omitempty"`
	Retry   string `json:"retry,omitempty"`
	By      string `json:"by,omitempty"`
	Phase   Phase  `json:"phase"`
	// Progress is how much of the phase is done, in percent, where that is known.
	Progress int `json:"progress,omitempty"`
	// Reason is one sentence on what the phase waits for, or why it failed.
	Reason string `json:"reason,omitempty"`
	// Failed lists the versions that fell back, oldest first.
	Failed []Failure `json:"failed,omitempty"`
}

// Failure is a version that is not tried again until someone asks.
type Failure struct {
	Version string `json:"version"`
	Reason  string `json:"reason"`
	// Retry is that of the request which failed.
	Retry string `json:"retry,omitempty"`
}

// Phase is a step of an upgrade.
type Phase string

// The phases, in the order of an upgrade that goes well.
const (
	Idle        Phase = "Idle"
	Downloading Phase = "Downloading"
	// Writing fills the other slot and reads it back.
	Writing Phase = "Writing"
	// Staged waits for a request without StageOnly.
	Staged   Phase = "Staged"
	Draining Phase = "Draining"
	// Rebooting begins when the boot order changes.
	Rebooting Phase = "Rebooting"
	// Trial runs the new release, until every required component that worked before is ready.
	Trial     Phase = "Trial"
	Committed Phase = "Committed"
)

// The phases of an upgrade that does not go on.
const (
	Paused Phase = "Paused"
	// Held asks again by itself: a Guard, another node or a disruption budget objects.
	Held Phase = "Held"
	// Refused found fault with the release, and left the boot order alone. A
	// request with another URL, checksum, signature or Retry starts afresh.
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

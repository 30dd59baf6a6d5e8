package osupgrade

import (
	"fmt"
	"slices"
	"time"

	"keelson.dev/keelson/sdk/upgrade"
)

// Status is the progress of a rollout. Each node's agent writes its own entry of
// Nodes, and all the rest follows from those.
type Status struct {
	ObservedGeneration int64       `json:"observedGeneration"`
	Version            string      `json:"version"`
	Goal               string      `json:"goal"`
	Phase              Phase       `json:"phase"`
	Reason             string      `json:"reason,omitempty"`
	Done               string      `json:"done"`
	Summary            string      `json:"summary,omitempty"`
	Nodes              []Entry     `json:"nodes,omitempty"`
	Conditions         []Condition `json:"conditions,omitempty"`
}

// Condition is one of an OSUpgrade's or a Node's.
type Condition struct {
	Type               string    `json:"type"`
	Status             string    `json:"status"`
	Reason             string    `json:"reason,omitempty"`
	Message            string    `json:"message,omitempty"`
	ObservedGeneration int64     `json:"observedGeneration,omitempty"`
	LastTransitionTime time.Time `json:"lastTransitionTime,omitzero"`
}

// Entry is the progress of one node.
type Entry struct {
	Name     string `json:"name"`
	Phase    Phase  `json:"phase"`
	Progress int    `json:"progress,omitempty"`
	Reason   string `json:"reason,omitempty"`
	// ObservedGeneration is that of the spec which the node last acted on.
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
}

// Phase is a rollout's or a node's. A node also has those of package [upgrade].
type Phase string

// The phases of both.
const (
	Pending   Phase = "Pending"
	Paused    Phase = Phase(upgrade.Paused)
	Held      Phase = Phase(upgrade.Held)
	Succeeded Phase = "Succeeded"
)

// The phases of a rollout alone.
const (
	Progressing Phase = "Progressing"
	Failed      Phase = "Failed"
)

// The phases of a node alone.
const (
	// Skipped nodes are selected, but run no agent.
	Skipped Phase = "Skipped"
	// Starting makes the node the current one, before the host is asked for anything.
	Starting Phase = "Starting"
	// Settling has committed the release, and waits for what follows the commit.
	Settling Phase = "Settling"
	// Stuck is Settling with a required component that keeps failing.
	Stuck Phase = "Stuck"
)

// Failed reports whether the node's upgrade has ended without the new release.
func (e Entry) Failed() bool { return upgrade.Phase(e.Phase).Failed() }

// begun reports whether the node has started its upgrade, and not finished.
func (e Entry) begun() bool { return e.Phase != Pending && !e.over() }

// mayRunRelease reports whether the node may be running the release. A drain counts,
// since the reboot can come before the agent has reported it.
func (e Entry) mayRunRelease() bool {
	return slices.Contains([]Phase{
		Phase(upgrade.Draining), Phase(upgrade.Rebooting), Phase(upgrade.Trial), Settling, Stuck, Succeeded,
	}, e.Phase)
}

func (e Entry) over() bool { return e.Phase == Succeeded || e.Phase == Skipped }

func (e Entry) String() string {
	if e.Progress > 0 {
		return fmt.Sprintf("%s: %s %d%%", e.Name, e.Phase, e.Progress)
	}
	return fmt.Sprintf("%s: %s", e.Name, e.Phase)
}

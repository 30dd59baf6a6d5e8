// Package report is what the host tells operators: the JSON of "keelson
// status" and "keelson graph", the sentences that explain it, and the timeline of a boot.
package report

import (
	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/sdk"
)

// Device is the whole status. Its times are seconds since the host started,
// by the monotonic clock.
type Device struct {
	// Ready means that every required component is.
	Ready bool `json:"ready"`
	// Summary is one sentence: "ready", or the root cause of not being.
	Summary string  `json:"summary"`
	Release string  `json:"release"`
	Node    string  `json:"node,omitempty"`
	BootID  string  `json:"bootID"`
	PID     int     `json:"pid"`
	Now     float64 `json:"now"`
	// LastBoot says how the boot before this one ended.
	LastBoot string `json:"lastBoot,omitempty"`
	// Fault says why no graph runs, when none does.
	Fault      string      `json:"fault,omitempty"`
	Warnings   []string    `json:"warnings,omitempty"`
	Components []Component `json:"components"`
	Plugins    []Plugin    `json:"plugins"`
	Imports    []Import    `json:"imports,omitempty"`
}

// Component is a component's place in the graph and its state.
type Component struct {
	Name     string   `json:"name"`
	Plugin   string   `json:"plugin"`
	Provides []string `json:"provides,omitempty"`
	Required bool     `json:"required"`
	Scope    string   `json:"scope"`
	Edges    []Edge   `json:"edges,omitempty"`
	Images   []string `json:"images,omitempty"`

	// Version is the one that ran when the component was last ready, if it has one.
	Version string          `json:"version,omitempty"`
	State   scheduler.State `json:"state,omitempty"`
	// Message says what the component waits for, or what is wrong with it.
	Message   string   `json:"message,omitempty"`
	Progress  string   `json:"progress,omitempty"`
	BlockedBy []string `json:"blockedBy,omitempty"`
	Warnings  []string `json:"warnings,omitempty"`
	// LastFailure ended the latest of Failures attempts since it was ready.
	LastFailure string  `json:"lastFailure,omitempty"`
	Failures    int     `json:"failures,omitempty"`
	RetryAt     float64 `json:"retryAt,omitempty"`
	Since       float64 `json:"since,omitempty"`
	StartedAt   float64 `json:"startedAt,omitempty"`
	AppliedAt   float64 `json:"appliedAt,omitempty"`
	ReadyAt     float64 `json:"readyAt,omitempty"`
}

// Edge says what a component waits for, and why.
type Edge struct {
	On     string `json:"on"`
	Reason string `json:"reason"`
	// Soft edges are given up after the stall limit of their target.
	Soft bool `json:"soft,omitempty"`
	// OrderOnly edges say what comes first, not that the component depends on it.
	OrderOnly bool `json:"orderOnly,omitempty"`
}

// Plugin is a plugin's process.
type Plugin struct {
	Name     string `json:"name"`
	Version  string `json:"version,omitempty"`
	Protocol int    `json:"protocol,omitempty"`
	SHA256   string `json:"sha256,omitempty"`
	PID      int    `json:"pid"`
	// Memory is in bytes.
	Memory   int64 `json:"memory,omitempty"`
	Restarts int   `json:"restarts"`
	// Running means that it takes calls. If it is also Asleep, it has no process until the next.
	Running bool `json:"running"`
	Asleep  bool `json:"asleep,omitempty"`
	// Stateless means that it may sleep.
	Stateless bool   `json:"stateless,omitempty"`
	Fault     string `json:"fault,omitempty"`
}

// Import is an image on its way into containerd, in bytes.
type Import struct {
	Image string `json:"image"`
	Done  int64  `json:"done"`
	Total int64  `json:"total"`
}

func (d *Device) where(keep func(Component) bool) []Component {
	var kept []Component
	for _, c := range d.Components {
		if keep(c) {
			kept = append(kept, c)
		}
	}
	return kept
}

// Settled says whether nothing more is expected of the component.
func (c Component) Settled() bool {
	return c.State == scheduler.Ready || c.State == scheduler.NotApplicable
}

// Graph lists a graph's components in order, with what is known of them
// before any has run.
func Graph(g *graph.Graph) []Component {
	components := make([]Component, len(g.Nodes))
	for i, node := range g.Nodes {
		c := Component{
			Name: node.Name, Plugin: node.Plugin, Provides: node.Provides,
			Required: !node.BestEffort, Scope: "node", Images: node.Images,
		}
		if node.Scope == sdk.ClusterScope {
			c.Scope = "cluster"
		}
		for _, edge := range node.Edges {
			c.Edges = append(c.Edges, Edge(edge))
		}
		if node.Fault != "" {
			c.State, c.Message = scheduler.Excluded, node.Fault
		} else if node.NotApplicable != "" {
			c.State, c.Message = scheduler.NotApplicable, node.NotApplicable
		}
		components[i] = c
	}
	return components
}

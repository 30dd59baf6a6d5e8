//go:build e2e

package scenario

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"testing"
)

// Status is what `keelson status --json` promises to scripts. It is declared
// again here so that the scenarios notice if that promise is broken.
type Status struct {
	Ready      bool        `json:"ready"`
	Summary    string      `json:"summary"`
	PID        int         `json:"pid"`
	Components []Component `json:"components"`
	Plugins    []Plugin    `json:"plugins"`
}

// Component is one component of a Status.
type Component struct {
	Name    string `json:"name"`
	Plugin  string `json:"plugin"`
	State   string `json:"state"`
	Message string `json:"message"`

	Progress    string `json:"progress"`
	LastFailure string `json:"lastFailure"`
	Failures    int    `json:"failures"`
}

// Plugin is one plugin process of a Status.
type Plugin struct {
	Name      string `json:"name"`
	PID       int    `json:"pid"`
	Restarts  int    `json:"restarts"`
	Stateless bool   `json:"stateless"`
}

// AwaitStatus returns the first status that accept accepts.
func (n Node) AwaitStatus(t *testing.T, what string, accept func(Status) bool) Status {
	t.Helper()
	var status Status
	Eventually(t, what, func(ctx context.Context) error {
		out, runErr := n.Rig.Run(ctx, "keelson", "status", "--json")
		status = Status{}
		if err := json.Unmarshal([]byte(out), &status); err != nil {
			return errors.Join(runErr, err)
		}
		if !accept(status) {
			return fmt.Errorf("the status is: %s", status.Summary)
		}
		return nil
	})
	return status
}

// Status returns the node's status as soon as Keelson answers.
func (n Node) Status(t *testing.T) Status {
	t.Helper()
	return n.AwaitStatus(t, "Keelson to answer", func(Status) bool { return true })
}

// Wait runs `keelson wait`, for the given component or else for the whole node.
func (n Node) Wait(t *testing.T, component ...string) {
	t.Helper()
	n.Run(t, append([]string{"keelson", "wait", "--timeout", "3m"}, component...)...)
}

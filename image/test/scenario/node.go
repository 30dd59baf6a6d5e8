//go:build e2e

package scenario

import (
	"context"
	"errors"
	"strings"
	"testing"

	"keelson.dev/keelson/image/test/rig"
)

const bootIDFile = "/proc/sys/kernel/random/boot_id"

// Node is a lab node for a test. Rig has the same abilities, with errors returned.
type Node struct{ Rig rig.Node }

// Up boots a new node with the given options of `lab up`.
func Up(t *testing.T, lab rig.Lab, name string, options ...string) Node {
	t.Helper()
	node := Node{lab.Node(name)}
	node.Up(t, options...)
	return node
}

// Up boots the node again. Options replace those that it remembers.
func (n Node) Up(t *testing.T, options ...string) {
	t.Helper()
	Must(t, n.Rig.Up(t.Context(), options...))
}

// Cut takes the node's power away.
func (n Node) Cut(t *testing.T) {
	t.Helper()
	Must(t, n.Rig.Cut(t.Context()))
}

// Unplug pulls the node's network cable, until Plug or its next boot. Commands still reach it.
func (n Node) Unplug(t *testing.T) {
	t.Helper()
	Must(t, n.Rig.Unplug(t.Context()))
}

// Plug puts the cable back.
func (n Node) Plug(t *testing.T) {
	t.Helper()
	Must(t, n.Rig.Plug(t.Context()))
}

// Run runs a command inside and returns its output, trimmed.
func (n Node) Run(t *testing.T, command ...string) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Limit)
	defer cancel()
	out, err := n.Rig.Run(ctx, command...)
	if err != nil {
		t.Fatalf("%s: %q: %v", n.Rig.Name, command, err)
	}
	return strings.TrimSpace(out)
}

// Shell is Run for a shell script, which stops at its first failing command.
func (n Node) Shell(t *testing.T, script string) string {
	t.Helper()
	return n.Run(t, "sh", "-ec", script)
}

// Await repeats a shell script until it succeeds, and returns its output, trimmed.
func (n Node) Await(t *testing.T, what, script string) string {
	t.Helper()
	var out string
	Eventually(t, what, func(ctx context.Context) (err error) {
		out, err = n.Rig.Run(ctx, "sh", "-ec", script)
		return err
	})
	return strings.TrimSpace(out)
}

// BootID identifies the node's current boot.
func (n Node) BootID(t *testing.T) string {
	t.Helper()
	return n.Run(t, "cat", bootIDFile)
}

// Reboot runs reboot inside, and returns once the next boot has begun.
func (n Node) Reboot(t *testing.T) {
	t.Helper()
	before := n.BootID(t)
	_, rebootErr := n.Rig.Run(t.Context(), "reboot") // which may be killed before it exits
	Eventually(t, "the next boot", func(ctx context.Context) error {
		now, err := n.Rig.Run(ctx, "cat", bootIDFile)
		if err == nil && strings.TrimSpace(now) == before {
			return errors.Join(errors.New("it is still the same boot"), rebootErr)
		}
		return err
	})
}

// StartProbe creates a pod that looks up a Service on every boot, and returns its first answer.
func (n Node) StartProbe(t *testing.T) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Limit)
	defer cancel()
	Must(t, n.Rig.StartProbe(ctx))
	return n.AwaitProbe(t)
}

// AwaitProbe returns the answer that the probe pod got in this boot.
func (n Node) AwaitProbe(t *testing.T) string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Limit)
	defer cancel()
	address, err := n.Rig.AwaitProbe(ctx)
	Must(t, err)
	return address
}

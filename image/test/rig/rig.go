// Package rig drives lab nodes through the keelson-image command, as a user
// would. The end-to-end scenarios and the benchmark are built on it.
package rig

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/lab"
)

// Lab is a lab with a folder, and so a bridge, of its own.
type Lab struct {
	// Dir is the lab's folder.
	Dir  string
	tool string
}

// FindTool returns the checkout's bin/keelson-image.
func FindTool() (string, error) {
	checkout, err := osimage.FindCheckout()
	if err != nil {
		return "", err
	}
	tool := filepath.Join(checkout, "bin", "keelson-image")
	if _, err := os.Stat(tool); err != nil {
		return "", fmt.Errorf("run `make build` first: %w", err)
	}
	return tool, nil
}

// NewLab makes an empty lab.
func NewLab() (Lab, error) {
	tool, err := FindTool()
	if err != nil {
		return Lab{}, err
	}
	// Not /tmp, which is often in memory.
	dir, err := os.MkdirTemp("/var/tmp", "keelson-lab-")
	return Lab{Dir: dir, tool: tool}, err
}

// Close takes every node down and removes the lab.
func (l Lab) Close(ctx context.Context) error {
	nodes, err := l.List(ctx)
	if err != nil {
		return err
	}
	for _, node := range nodes {
		if err := l.Node(node.Name).Down(ctx); err != nil {
			return err
		}
	}
	return os.Remove(l.Dir)
}

// Command returns `keelson-image lab ARGS...` for this lab.
func (l Lab) Command(ctx context.Context, args ...string) *exec.Cmd {
	return l.Tool(ctx, append([]string{"lab"}, args...)...)
}

// Tool returns `keelson-image ARGS...`.
func (l Lab) Tool(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, l.tool, args...)
	cmd.Env = append(os.Environ(), "KEELSON_LAB="+l.Dir)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) } // which reaches the command inside
	cmd.WaitDelay = 10 * time.Second
	return cmd
}

// List describes the lab's nodes.
func (l Lab) List(ctx context.Context) ([]lab.Summary, error) {
	out, err := run.Output(l.Command(ctx, "list", "--json"))
	if err != nil {
		return nil, err
	}
	var nodes []lab.Summary
	err = json.Unmarshal([]byte(out), &nodes)
	return nodes, err
}

// Node returns a handle on a node, which need not exist yet.
func (l Lab) Node(name string) Node { return Node{Name: name, Lab: l} }

// Node is one node of a Lab.
type Node struct {
	Name string
	Lab  Lab
}

// Up boots the node with the given options of `lab up`. Build progress goes to standard error.
func (n Node) Up(ctx context.Context, options ...string) error {
	cmd := n.Lab.Command(ctx, append([]string{"up", n.Name}, options...)...)
	cmd.Stderr = os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("lab up %s: %w", n.Name, err)
	}
	return nil
}

// Cut takes the node's power away.
func (n Node) Cut(ctx context.Context) error { return run.Quiet(n.Lab.Command(ctx, "cut", n.Name)) }

// Unplug pulls the node's network cable, until Plug or its next boot. Commands still reach it.
func (n Node) Unplug(ctx context.Context) error {
	return run.Quiet(n.Lab.Command(ctx, "unplug", n.Name))
}

// Plug puts the cable back.
func (n Node) Plug(ctx context.Context) error { return run.Quiet(n.Lab.Command(ctx, "plug", n.Name)) }

// Down removes the node.
func (n Node) Down(ctx context.Context) error { return run.Quiet(n.Lab.Command(ctx, "down", n.Name)) }

// Command returns a command that runs inside the node.
func (n Node) Command(ctx context.Context, command ...string) *exec.Cmd {
	return n.Lab.Command(ctx, append([]string{"exec", n.Name, "--"}, command...)...)
}

// Run runs a command inside the node. It returns the standard output even if the command fails.
func (n Node) Run(ctx context.Context, command ...string) (string, error) {
	return run.Output(n.Command(ctx, command...))
}

// Summary returns the node's line of `lab list`.
func (n Node) Summary(ctx context.Context) (lab.Summary, error) {
	nodes, err := n.Lab.List(ctx)
	if err != nil {
		return lab.Summary{}, err
	}
	for _, node := range nodes {
		if node.Name == n.Name {
			return node, nil
		}
	}
	return lab.Summary{}, fmt.Errorf("the lab has no node named %s", n.Name)
}

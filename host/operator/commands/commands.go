// Package commands runs the subcommands that plugins add to "keelson".
package commands

import (
	"context"
	"fmt"

	"keelson.dev/keelson/host/daemon/feature"
	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/host/services/sdkhost"
	"keelson.dev/keelson/sdk"
)

// Runner lists and runs the plugins' subcommands. It is safe for concurrent use.
type Runner struct {
	Running *running.State
	Hosts   *sdkhost.Builder
}

// Register serves the commands on the control socket.
func (r Runner) Register(registry *feature.Registry) {
	control.Commands.Handle(registry.Control, func(ctx context.Context, _ control.None) ([]control.Command, error) {
		return r.List(ctx)
	})
	registry.Control.HandleInvoke(r.Invoke)
}

// List returns the commands of the components that run. Of two with one name, the first in the graph counts.
func (r Runner) List(ctx context.Context) ([]control.Command, error) {
	v, err := r.Running.Current(ctx)
	if err != nil {
		return nil, err
	}
	var list []control.Command
	listed := map[string]bool{}
	for _, node := range v.Graph.Nodes {
		for _, c := range node.Commands {
			if node.Live() && !listed[c.Name] {
				listed[c.Name] = true
				list = append(list, control.Command{Name: c.Name, Usage: c.Usage, Summary: c.Summary})
			}
		}
	}
	return list, nil
}

// Invoke runs a command.
func (r Runner) Invoke(ctx context.Context, name string, call sdk.Invocation) error {
	v, err := r.Running.Current(ctx)
	if err != nil {
		return err
	}
	for _, node := range v.Graph.Nodes {
		for _, c := range node.Commands {
			if node.Live() && c.Name == name {
				return c.Run(ctx, r.Hosts.For(node), call)
			}
		}
	}
	return fmt.Errorf(`no running plugin has the command %q: see "keelson help"`, name)
}

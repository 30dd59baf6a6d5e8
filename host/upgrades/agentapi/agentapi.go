// Package agentapi serves the socket through which the control agent upgrades this node. Of all the plugins'
// commands, its callers reach only the one of the upgrade contract, and cannot choose its arguments.
package agentapi

import (
	"context"
	"errors"
	"slices"

	"keelson.dev/keelson/host/daemon/feature"
	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/socket"
)

// Commands are the subcommands that plugins add.
type Commands interface {
	List(ctx context.Context) ([]control.Command, error)
	Invoke(ctx context.Context, name string, call sdk.Invocation) error
}

// Reporter says how the device stands.
type Reporter interface {
	Device(ctx context.Context) (socket.Device, error)
}

// Server answers the control agent's calls.
type Server struct {
	feature.Env
	Commands Commands
	Reporter Reporter
}

// Register has the host listen on the socket.
func (s Server) Register(registry *feature.Registry) {
	calls := struct {
		upgrade.Client
		Reporter
	}{upgrade.Client{Invoke: s.invoke}, s.Reporter}
	registry.Listen(func() (func(), error) { return Listen(s.Path(socket.Path), calls) })
}

// invoke explains a missing command to someone who is not at the device.
func (s Server) invoke(ctx context.Context, name string, call sdk.Invocation) error {
	all, err := s.Commands.List(ctx)
	if err != nil {
		return err
	}
	if !slices.ContainsFunc(all, func(c control.Command) bool { return c.Name == name }) {
		return errors.New("no running plugin can upgrade this node: " +
			"its image needs OS slots, and [plugins.upgrade] or a vendor's in its config")
	}
	return s.Commands.Invoke(ctx, name, call)
}

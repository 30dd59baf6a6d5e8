// Package tunnel keeps an SSH connection to the user's own server, over which that server reaches the device.
package tunnel

import (
	"context"
	"errors"
	"io/fs"
	"os"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/fileset"
)

const (
	name    = "tunnel"
	service = "keelson-tunnel"
)

// New returns the plugin.
func New() sdk.Plugin {
	return sdk.Definition[config]{
		Name:      name,
		Summary:   "Keeps a link to your SSH server, for a shell and kubectl on a device behind NAT",
		Stateless: true,
		Defaults:  defaults(),
		Components: func(_ *sdk.Setup, c config) ([]sdk.Component, error) {
			return []sdk.Component{c.component()}, nil
		},
	}
}

// component waits for nothing, since people need the link when the rest is broken.
func (c config) component() sdk.Component {
	component := sdk.Component{
		Name:          name,
		BestEffort:    true,
		Contributions: []sdk.Contribution{sdk.StopWhenOff{Services: []string{service}}.Contribution()},
		Requires: sdk.Requirements{
			Programs: []string{"ssh"}, ServiceConfigs: map[string]string{service: configFile},
		},
		Apply: stop,
		Check: c.checkStopped,
	}
	if c.lacks() == "" {
		component.Services, component.Apply, component.Check = []string{service}, c.apply, c.check
	}
	return component
}

func stop(ctx context.Context, host *sdk.Host) error {
	if err := sdk.IgnoreNotFound(host.Services.Stop(ctx, service)); err != nil {
		return err
	}
	return os.RemoveAll(host.Path(runDir))
}

func (c config) checkStopped(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	status, err := host.Services.Status(ctx, service)
	if status.Running {
		return sdk.Drifted("service %s runs, although plugins.tunnel.%s is not set", service, c.lacks()), nil
	}
	advice := "give it in this device's drop-in, as \"keelson-image site new --csv\" does"
	if c.Server == "" {
		advice = "name your SSH server"
	}
	return down("there is no tunnel, since plugins.tunnel.%s is not set: %s", c.lacks(), advice), sdk.IgnoreNotFound(err)
}

func (c config) apply(ctx context.Context, host *sdk.Host) error {
	files := c.files()
	if err := fileset.Write(host, files); err != nil {
		return err
	}
	var contents [][]byte
	for _, file := range files {
		contents = append(contents, file.Content)
	}
	return host.Services.Ensure(ctx, service, sdk.Fingerprint(contents...))
}

func (c config) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	if status, err := fileset.Check(ctx, host, c.files()); !status.Ready {
		return status, err
	}
	state, err := host.ReadFile(ctx, stateFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return sdk.Status{}, err
	}
	return c.status(string(state)), nil
}

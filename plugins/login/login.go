// Package login lets people log in over SSH, with the keys and certificate authorities that the config names.
package login

import (
	"context"
	"errors"
	"fmt"
	"io/fs"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/fileset"
)

const (
	name    = "login"
	service = "keelson-sshd"
	sshPort = 22
)

// New returns the plugin.
func New() sdk.Plugin {
	return sdk.Definition[config]{
		Name:      name,
		Summary:   "Lets root log in over SSH, by a key or a certificate",
		Stateless: true,
		Defaults:  config{Port: sshPort, Principals: []string{"root"}},
		Components: func(_ *sdk.Setup, config config) ([]sdk.Component, error) {
			return []sdk.Component{server{config.Port, config.access()}.component()}, nil
		},
	}
}

// server is sshd as the config wants it.
type server struct {
	port   int
	access access
}

// component waits for nothing, since people log in when the rest is broken.
func (s server) component() sdk.Component {
	c := sdk.Component{
		Name:          name,
		Contributions: []sdk.Contribution{sdk.StopWhenOff{Services: []string{service}}.Contribution()},
		Requires: sdk.Requirements{
			Programs:       []string{"/usr/sbin/sshd", "ssh-keygen"},
			ServiceConfigs: map[string]string{service: configFile},
		},
		Apply: stop,
		Check: checkStopped,
	}
	if s.access.admitsNobody() {
		return c
	}
	c.Services, c.Apply, c.Check = []string{service}, s.apply, s.check
	c.Contributions = append(c.Contributions,
		sdk.Ports{"ssh": {Protocol: sdk.TCP, Number: uint16(s.port), From: sdk.FromAnywhere}}.Contribution())
	if s.port == sshPort {
		c.Requires.Disabled = []string{"ssh", "sshd"}
	}
	return c
}

func stop(ctx context.Context, host *sdk.Host) error {
	return sdk.IgnoreNotFound(host.Services.Stop(ctx, service))
}

func checkStopped(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	status, err := host.Services.Status(ctx, service)
	if status.Running {
		return sdk.Drifted("service %s runs, although nobody may log in", service), nil
	}
	return sdk.Ready().WithWarning("nobody can log in: set keys or authorities"), sdk.IgnoreNotFound(err)
}

func (s server) apply(ctx context.Context, host *sdk.Host) error {
	// sshd reads who may log in at each login. Only its end also ends the sessions of those who no longer may.
	if s.access.withdrawsAny(host) {
		if err := stop(ctx, host); err != nil {
			return err
		}
	}
	key, err := ensureHostKey(ctx, host)
	if err != nil {
		return err
	}
	if err := s.access.write(ctx, host); err != nil {
		return err
	}
	settings := sshdConfig(s.port)
	if err := host.WriteFile(configFile, settings, 0o600); err != nil {
		return err
	}
	return host.Services.Ensure(ctx, service, sdk.Fingerprint(settings, []byte(key)))
}

func (s server) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	key, err := hostKeyFingerprint(ctx, host)
	if errors.Is(err, errNoHostKey) {
		return sdk.Drifted("%v", err), nil
	} else if err != nil {
		return sdk.Status{}, err
	}
	files := append(s.access.files(), fileset.File{Path: configFile, Content: sshdConfig(s.port)})
	if status, err := fileset.Check(ctx, host, files); !status.Ready {
		return status, err
	}
	if _, err := host.ReadFile(ctx, revocationList); errors.Is(err, fs.ErrNotExist) {
		return sdk.Drifted("%s is missing", revocationList), nil
	}
	// sshd writes it once it listens.
	if _, err := host.ReadFile(ctx, pidFile); errors.Is(err, fs.ErrNotExist) {
		return sdk.Waiting("sshd to listen on port %d", s.port), nil
	}
	return sdk.Ready().WithOutput(sdk.OutputDetail, fmt.Sprintf("port %d, host key %s", s.port, key)), nil
}

// Package initsys runs services through systemd or OpenRC, whichever booted the
// device, and tells systemd how the host itself is doing.
package initsys

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/host/scheduler/progress"
	"keelson.dev/keelson/host/services/keylock"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/private/errkind"
)

// Options configures a [System].
type Options struct {
	// RunDir is emptied by a reboot but not by a restart of the host.
	RunDir string
	Log    hclog.Logger
}

// manager is one init system. Its start, restart and stop work from any state,
// and return once they have happened.
type manager interface {
	name() string
	// status subscribes the context's reads before it looks.
	status(ctx context.Context, service string) (sdk.ServiceStatus, error)
	start(ctx context.Context, service string) error
	restart(ctx context.Context, service string) error
	stop(ctx context.Context, service string) error
	reboot(ctx context.Context) error
	close()
}

// System is the running init system. It implements [sdk.Services]. Changes to one
// service run one at a time.
type System struct {
	manager manager
	// fingerprints is a folder with a file per service: what it was started under.
	fingerprints string
	log          hclog.Logger
	locks        keylock.Map[string]
}

// New detects the init system. It does not yet talk to it.
func New(options Options) (*System, error) {
	options.Log = cmp.Or(options.Log, hclog.NewNullLogger())
	system := &System{fingerprints: filepath.Join(options.RunDir, "services"), log: options.Log}
	var err error
	switch {
	case exists(systemdBooted):
		system.manager = newSystemd(options.Log)
	case exists(filepath.Join(openrcStateDir, "softlevel")):
		system.manager, err = newOpenRC(openrcStateDir, options.Log)
	default:
		err = fmt.Errorf("neither systemd nor OpenRC booted this machine (there is no %s and no %s/softlevel): "+
			"run Keelson as a service of one of them", systemdBooted, openrcStateDir)
	}
	if err != nil {
		return nil, err
	}
	return system, nil
}

// Close ends the watches. Services keep running.
func (s *System) Close() { s.manager.close() }

// System is "systemd" or "openrc".
func (s *System) System(context.Context) (string, error) { return s.manager.name(), nil }

// Status returns [sdk.ErrNotFound] for a service that the image lacks.
func (s *System) Status(ctx context.Context, name string) (sdk.ServiceStatus, error) {
	service, err := serviceName(name)
	if err != nil {
		return sdk.ServiceStatus{}, err
	}
	return s.manager.status(ctx, service)
}

// Ensure has the service running, and started under fingerprint if there is one.
func (s *System) Ensure(ctx context.Context, name, fingerprint string) error {
	return s.change(ctx, name, "start", func(ctx context.Context, service string) error {
		if fingerprint == "" {
			return s.manager.start(ctx, service)
		}
		file := filepath.Join(s.fingerprints, service)
		startedUnder, err := os.ReadFile(file)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		if string(startedUnder) == fingerprint {
			return s.manager.start(ctx, service)
		}
		// Until the restart is known to be over, the service may run under either
		// configuration. With no file, whoever comes next restarts it.
		if err := durable.Remove(file); err != nil {
			return err
		}
		s.log.Info("starting a service with its new configuration", "service", service)
		if err := s.manager.restart(ctx, service); err != nil {
			return err
		}
		return durable.WriteFile(file, []byte(fingerprint), 0o600)
	})
}

// Restart stops the service if it runs, and starts it.
func (s *System) Restart(ctx context.Context, name string) error {
	return s.change(ctx, name, "restart", s.manager.restart)
}

// Stop returns once the service has stopped.
func (s *System) Stop(ctx context.Context, name string) error {
	return s.change(ctx, name, "stop", s.manager.stop)
}

// Reboot asks for an orderly reboot, and returns once that is under way.
func (s *System) Reboot(ctx context.Context) error {
	if err := s.manager.reboot(ctx); err != nil {
		return fmt.Errorf("ask %s to reboot: %w", s.manager.name(), err)
	}
	return nil
}

func (s *System) change(ctx context.Context, name, action string, act func(context.Context, string) error) error {
	service, err := serviceName(name)
	if err != nil {
		return err
	}
	progress.Report(ctx, fmt.Sprintf("service %s to %s", service, action), action+" "+service)
	unlock, err := s.locks.Lock(ctx, service)
	if err == nil {
		defer unlock()
		err = act(ctx, service)
	}
	if err != nil {
		return fmt.Errorf("%s service %s: %w", action, service, err)
	}
	return nil
}

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.@:-]{0,199}$`)

// serviceName returns the name that both init systems know a service by.
func serviceName(name string) (string, error) {
	if !validName.MatchString(name) {
		return "", sdk.Permanent(fmt.Errorf(
			"%q is not a service name: start with a letter or digit, and use only those and _ . @ : -", name))
	}
	return strings.TrimSuffix(name, ".service"), nil
}

func notInstalled(file string) error {
	return sdk.Permanent(errkind.Mark(fmt.Errorf("the image has no %s: add it", file), sdk.ErrNotFound))
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

package memhost

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"strings"

	"keelson.dev/keelson/sdk"
)

// Services implements [sdk.Services]. The system starts as systemd, and every
// service as installed and stopped.
type Services struct {
	core     *core
	system   string
	services map[string]*service
}

type service struct {
	sdk.ServiceStatus
	fingerprint string
	missing     bool
}

func newServices(c *core) *Services {
	return &Services{core: c, system: "systemd", services: map[string]*service{}}
}

func running() sdk.ServiceStatus { return sdk.ServiceStatus{Running: true, State: "active"} }

func stopped() sdk.ServiceStatus { return sdk.ServiceStatus{State: "inactive"} }

var validService = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_.@:-]{0,199}$`)

func (s *Services) service(name string) *service {
	name = strings.TrimSuffix(name, ".service")
	if s.services[name] == nil {
		s.services[name] = &service{ServiceStatus: stopped()}
	}
	return s.services[name]
}

// SetSystem names the init system.
func (s *Services) SetSystem(system string) {
	defer s.core.lock()()
	s.system = system
}

// SetStatus installs a service, in this state.
func (s *Services) SetStatus(name string, status sdk.ServiceStatus) {
	defer s.core.lock()()
	service := s.service(name)
	service.ServiceStatus, service.missing = status, false
}

// Crash has a service fail.
func (s *Services) Crash(name string) { s.SetStatus(name, sdk.ServiceStatus{State: "failed"}) }

// Uninstall takes a service out of the image.
func (s *Services) Uninstall(name string) {
	defer s.core.lock()()
	*s.service(name) = service{missing: true}
}

// Running says whether a service runs.
func (s *Services) Running(name string) bool {
	defer s.core.lock()()
	return s.service(name).Running
}

// System names the init system.
func (s *Services) System(ctx context.Context) (string, error) {
	return ask(ctx, s.core, "Services.System", func() (string, error) { return s.system, nil })
}

// Status returns a service's state.
func (s *Services) Status(ctx context.Context, name string) (sdk.ServiceStatus, error) {
	return read(ctx, s.core, "Services.Status", func() (sdk.ServiceStatus, error) {
		service, err := s.installed(name)
		if err != nil {
			return sdk.ServiceStatus{}, err
		}
		return service.ServiceStatus, nil
	})
}

// Ensure starts a service, or restarts one that runs under another fingerprint.
func (s *Services) Ensure(ctx context.Context, name, fingerprint string) error {
	return s.with(ctx, "Services.Ensure", name, func(service *service) {
		switch {
		case !service.Running:
			s.core.wrote("start %s", name)
		case fingerprint != "" && fingerprint != service.fingerprint:
			s.core.wrote("restart %s", name)
		default:
			return
		}
		service.ServiceStatus, service.fingerprint = running(), cmp.Or(fingerprint, service.fingerprint)
	})
}

// Restart restarts a service.
func (s *Services) Restart(ctx context.Context, name string) error {
	return s.with(ctx, "Services.Restart", name, func(service *service) {
		service.ServiceStatus = running()
		s.core.wrote("restart %s", name)
	})
}

// Stop stops a service.
func (s *Services) Stop(ctx context.Context, name string) error {
	return s.with(ctx, "Services.Stop", name, func(service *service) {
		if service.Running {
			s.core.wrote("stop %s", name)
		}
		service.ServiceStatus = stopped()
	})
}

func (s *Services) with(ctx context.Context, method, name string, use func(*service)) error {
	return s.core.do(ctx, method, func() error {
		service, err := s.installed(name)
		if err == nil {
			use(service)
		}
		return err
	})
}

func (s *Services) installed(name string) (*service, error) {
	if !validService.MatchString(name) {
		return nil, sdk.Permanent(fmt.Errorf("%q is not a service name", name))
	}
	service := s.service(name)
	if service.missing {
		return nil, sdk.Permanent(fmt.Errorf("service %s: %w", name, sdk.ErrNotFound))
	}
	return service, nil
}

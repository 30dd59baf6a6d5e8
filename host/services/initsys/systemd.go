package initsys

import (
	"context"
	"errors"
	"fmt"
	"syscall"

	"github.com/coreos/go-systemd/v22/dbus"

	"keelson.dev/keelson/sdk"
)

const systemdBooted = "/run/systemd/system"

func (*systemd) name() string { return "systemd" }

func unitOf(service string) string { return service + ".service" }

func (s *systemd) status(ctx context.Context, service string) (sdk.ServiceStatus, error) {
	s.changes.Note(ctx, unitOf(service))
	_, unit, err := s.look(ctx, service)
	if err != nil {
		return sdk.ServiceStatus{}, err
	}
	return unitStatus(unit), nil
}

func unitStatus(unit dbus.UnitStatus) sdk.ServiceStatus {
	status := sdk.ServiceStatus{State: unit.ActiveState}
	switch {
	case unit.ActiveState == "active", unit.ActiveState == "reloading", unit.ActiveState == "refreshing":
		status.Running = true
	case unit.SubState == "auto-restart":
		status.State = unit.SubState
	case unit.LoadState != "loaded":
		status.State = unit.LoadState
	}
	return status
}

func (s *systemd) look(ctx context.Context, service string) (*bus, dbus.UnitStatus, error) {
	bus, err := s.connect(ctx)
	if err != nil {
		return nil, dbus.UnitStatus{}, err
	}
	units, err := bus.ListUnitsByNamesContext(ctx, []string{unitOf(service)})
	if err != nil {
		return nil, dbus.UnitStatus{}, fmt.Errorf("ask systemd about %s: %w", unitOf(service), err)
	}
	if len(units) == 0 || (units[0].LoadState == "not-found" && units[0].ActiveState != "active") {
		return nil, dbus.UnitStatus{}, notInstalled("systemd unit " + unitOf(service))
	}
	if units[0].ActiveState != inactive {
		s.knownInactive.Delete(unitOf(service))
	}
	return bus, units[0], nil
}

func (s *systemd) start(ctx context.Context, service string) error {
	bus, unit, err := s.look(ctx, service)
	if err != nil || unitStatus(unit).Running {
		return err
	}
	return bus.bringUp(ctx, unit, bus.StartUnitContext)
}

func (s *systemd) restart(ctx context.Context, service string) error {
	bus, unit, err := s.look(ctx, service)
	if err != nil {
		return err
	}
	return bus.bringUp(ctx, unit, bus.RestartUnitContext)
}

func (s *systemd) stop(ctx context.Context, service string) error {
	bus, unit, err := s.look(ctx, service)
	if err != nil {
		return err
	}
	return bus.run(ctx, unit.Name, bus.StopUnitContext)
}

func (s *systemd) reboot(ctx context.Context) error {
	bus, err := s.connect(ctx)
	if err != nil {
		return err
	}
	_, err = bus.StartUnitContext(ctx, "reboot.target", "replace-irreversibly", nil)
	return err
}

type job func(ctx context.Context, unit, mode string, result chan<- string) (int, error)

func (b *bus) bringUp(ctx context.Context, unit dbus.UnitStatus, queue job) error {
	if unit.ActiveState == "failed" {
		// A unit that hit its start limit refuses to start until then.
		if err := b.ResetFailedUnitContext(ctx, unit.Name); err != nil {
			return err
		}
	}
	if err := b.run(ctx, unit.Name, queue); err != nil {
		return err
	}
	// A job whose unit has an unmet condition is "done" too.
	met, err := b.GetUnitPropertyContext(ctx, unit.Name, "ConditionResult")
	if err != nil {
		return err
	}
	if started, _ := met.Value.Value().(bool); !started {
		return fmt.Errorf("systemd skipped it because a condition is not met; see `systemctl status %s`", unit.Name)
	}
	return nil
}

func (b *bus) run(ctx context.Context, unit string, queue job) error {
	done := make(chan string, 1) // the library blocks every job on a full channel
	if _, err := queue(ctx, unit, "replace", done); err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-b.lost.Done():
		return errors.New("the connection to systemd broke before the job was over")
	case result := <-done:
		if result == "done" {
			return nil
		}
		properties, _ := b.GetUnitTypePropertiesContext(ctx, unit, "Service") // the result alone will do
		return fmt.Errorf("%s; see `journalctl -u %s`", explainJob(result, properties), unit)
	}
}

func explainJob(result string, service map[string]any) string {
	status, _ := service["ExecMainStatus"].(int32)
	cause, _ := service["Result"].(string)
	const execFailed = 203 // systemd's EXIT_EXEC
	switch {
	case result == "dependency":
		return "a unit that it needs failed"
	case result == "canceled":
		return "another job for it took over"
	case result == "timeout", cause == "timeout":
		return "it took longer than its unit allows"
	case cause == "exit-code" && status == execFailed:
		return "its program is missing or cannot be run"
	case cause == "exit-code" && status != 0:
		return fmt.Sprintf("it exited with status %d", status)
	case cause == "signal", cause == "core-dump":
		return fmt.Sprintf("it died of signal %d (%s)", status, syscall.Signal(status))
	case cause != "" && cause != "success":
		return fmt.Sprintf("it failed with result %q", cause)
	}
	return fmt.Sprintf("its job ended as %q", result)
}

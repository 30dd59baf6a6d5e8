package initsys

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/retry"
)

const (
	openrcStateDir = "/run/openrc"
	// settleWait is how often to check on someone else's start or stop.
	settleWait = 100 * time.Millisecond
)

// The states of an OpenRC service.
const (
	started      = "started"
	stopped      = "stopped"
	stopping     = "stopping"
	starting     = "starting"
	crashed      = "crashed"
	unsupervised = "unsupervised"
	// respawning is ours: between two runs of a daemon OpenRC says "started".
	respawning = "respawning"
)

// stateOf reads the exit code of "rc-service NAME status".
func stateOf(code int) (string, bool) {
	state, ok := map[int]string{
		0: started, 3: stopped, 4: stopping, 8: starting, 16: inactive, 32: crashed, 64: unsupervised,
	}[code]
	return state, ok
}

func (*openrc) name() string { return "openrc" }

func (o *openrc) status(ctx context.Context, service string) (sdk.ServiceStatus, error) {
	if err := o.note(ctx, service); err != nil {
		return sdk.ServiceStatus{}, err
	}
	state, err := o.state(ctx, service)
	return sdk.ServiceStatus{Running: state == started, State: state}, err
}

func (o *openrc) state(ctx context.Context, service string) (string, error) {
	asked, err := execute(ctx, "rc-service", service, "status")
	if err != nil {
		return "", err
	}
	state, ok := stateOf(asked.code)
	if !ok {
		if found, err := execute(ctx, "rc-service", "--exists", service); err == nil && found.code != 0 {
			return "", notInstalled("/etc/init.d/" + service)
		}
		return "", asked.failure()
	}
	if daemon := o.daemon(service); state == started && daemon != 0 && !alive(daemon) {
		return respawning, nil
	}
	return state, nil
}

func (o *openrc) start(ctx context.Context, service string) error {
	state, err := o.settle(ctx, service)
	if err != nil || state == started || state == respawning || state == inactive {
		return err // the last two go on to "started" by themselves
	}
	return o.bringUp(ctx, service, "start")
}

func (o *openrc) restart(ctx context.Context, service string) error {
	state, err := o.settle(ctx, service)
	if err != nil {
		return err
	}
	if state == stopped {
		return o.bringUp(ctx, service, "start")
	}
	return o.bringUp(ctx, service, "restart")
}

func (o *openrc) stop(ctx context.Context, service string) error {
	state, err := o.settle(ctx, service)
	if err != nil || state == stopped {
		return err
	}
	return command(ctx, "rc-service", service, "stop")
}

func (o *openrc) reboot(ctx context.Context) error {
	if exists(filepath.Join(o.stateDir, "init.ctl")) {
		return command(ctx, "openrc-shutdown", "--reboot", "now")
	}
	return command(ctx, "reboot") // process 1 is BusyBox or sysvinit
}

func (o *openrc) bringUp(ctx context.Context, service, action string) error {
	err := command(ctx, "rc-service", service, action)
	if err == nil {
		var state string
		if state, err = o.state(ctx, service); err == nil && state != started && state != inactive {
			err = fmt.Errorf("it is %s right after its start", state)
		}
	}
	if err == nil {
		return nil
	}
	log := "/var/log/" + service + ".log"
	if !exists(log) {
		log = "the system log"
	}
	return fmt.Errorf("%w; see %s", err, log)
}

// settle waits out a start or stop, and turns every failed state into "stopped".
func (o *openrc) settle(ctx context.Context, service string) (string, error) {
	for abandoned := false; ; {
		state, err := o.state(ctx, service)
		changing := state == starting || state == stopping
		switch {
		case err != nil:
			return "", err
		case state == crashed, state == unsupervised, changing && abandoned:
			return stopped, o.clear(ctx, service, state)
		case !changing:
			return state, nil
		}
		if retry.Sleep(ctx, settleWait) != nil {
			return "", fmt.Errorf("it is still %s: %w", state, context.Cause(ctx))
		}
		abandoned = !o.locked(service)
	}
}

// clear ends what is left of a service, which OpenRC would start a second copy
// beside, and has OpenRC forget it.
func (o *openrc) clear(ctx context.Context, service, state string) error {
	o.log.Warn("recovering a service", "service", service, "state", state)
	supervisor, daemon := o.recordedPID(service), o.daemon(service)
	if err := errors.Join(endLeftover(ctx, supervisor, service), endLeftover(ctx, daemon, service)); err != nil {
		return err
	}
	// Only "stop" runs the script's own clean-up, but it may refuse a crashed service.
	if command(ctx, "rc-service", "--nodeps", service, "stop") == nil {
		if state, err := o.state(ctx, service); err == nil && state == stopped {
			return nil
		}
	}
	return command(ctx, "rc-service", service, "zap")
}

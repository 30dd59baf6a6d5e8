package machine

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/image/internal/run"
)

// Both take a moment; the limit allows for a machine under heavy load.
const (
	powerOnLimit  = 2 * time.Minute
	powerOffLimit = 2 * time.Minute
)

// power is what a running supervisor publishes.
type power struct {
	Supervisor process `json:"supervisor"`
	// Switch is the supervisor's thread that is in the bridge's namespace.
	Switch process `json:"switch"`
	// Init is the node's first process, or QEMU.
	Init   process   `json:"init"`
	Booted time.Time `json:"booted"`
	// DataDevices has the number of the loop device for each of the node's DataDisks.
	DataDevices []uint64 `json:"dataDevices,omitempty"`
}

const (
	powerFile = "power.json"
	nodeFile  = "machine.json"
)

func (n Node) power() power {
	p, _ := readJSON[power](n.path(powerFile)) // no file, no live process
	return p
}

// On reports whether the node has power, and when its current boot began.
func (n Node) On() (booted time.Time, on bool) {
	if p := n.power(); p.Supervisor.alive() {
		return p.Booted, true
	}
	return time.Time{}, false
}

// PID is that of the node's first process, as this machine sees it, or else 0.
func (n Node) PID() int {
	if init := n.power().Init; init.alive() {
		return init.PID
	}
	return 0
}

// PowerOn boots a node that is off, and returns once its init system answers.
// No other node of the same bridge may be powered on until it has called powered, or returned.
func (n Node) PowerOn(ctx context.Context, powered func()) error {
	if err := n.Cut(ctx); err != nil { // clears up after a supervisor that was killed
		return err
	}
	if err := errors.Join(n.createDisk(ctx), n.createDataDisks(), writeJSON(n.path(nodeFile), n)); err != nil {
		return err
	}
	supervisor, err := n.startSupervisor()
	if err != nil {
		return err
	}
	running, ended := context.WithCancel(ctx)
	defer ended()
	go func() {
		_ = supervisor.Wait()
		ended()
	}()
	limit, answers := powerOnLimit, n.initAnswers
	if n.Emulator != nil {
		limit, answers = emulatedBootLimit, n.guestAnswers
	}
	if err = await(running, powerOnLimit, n.hasPower); err == nil {
		powered()
		err = await(running, limit, answers)
	}
	if err != nil {
		_ = supervisor.Process.Signal(syscall.SIGTERM)
		console, _ := os.ReadFile(n.ConsoleLog())
		err = fmt.Errorf("%s did not boot: %w; its console ends with:\n%s", n.Name, err, run.Tail(string(console)))
		return errors.Join(err, n.Cut(context.WithoutCancel(ctx)))
	}
	return nil
}

func (n Node) startSupervisor() (*exec.Cmd, error) {
	console, err := os.OpenFile(n.ConsoleLog(), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer func() { _ = console.Close() }()
	cmd := helper(supervisorRole, n.Dir)
	cmd.Stdout, cmd.Stderr = console, console
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	return cmd, cmd.Start()
}

func (n Node) hasPower() error {
	if _, on := n.On(); !on {
		return errors.New("its supervisor has not started")
	}
	return nil
}

func (n Node) initAnswers() error {
	if init := n.power().Init; init.alive() {
		for _, sign := range []string{"run/systemd/private", "run/openrc/softlevel"} {
			if _, err := os.Stat(init.path("root/" + sign)); err == nil {
				return nil
			}
		}
	}
	return errors.New("its init system is not answering")
}

// Cut takes the power away: what was not synced is lost. When it returns,
// nothing of the node is left outside its folder. The node may already be off.
func (n Node) Cut(ctx context.Context) error {
	supervisor := n.power().Supervisor
	if pidfd, err := supervisor.open(); err == nil {
		err = unix.PidfdSendSignal(int(pidfd.Fd()), unix.SIGTERM, nil, 0)
		if _ = pidfd.Close(); err != nil && !errors.Is(err, unix.ESRCH) {
			return fmt.Errorf("signal the supervisor of %s: %w", n.Name, err)
		}
	}
	return await(ctx, powerOffLimit, func() error {
		if supervisor.alive() {
			return fmt.Errorf("the supervisor of %s (process %d) has not ended; see %s", n.Name, supervisor.PID, n.ConsoleLog())
		}
		return inOrder(n.removeCgroups, n.disksAreFree, func() error { return ignoreMissing(os.Remove(n.path(powerFile))) })
	})
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

package fence

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/plugins/failover/protocol"
)

// hardware is what the daemon can reset the node with.
type hardware interface {
	// Watchdogs lists the devices to try, best first.
	Watchdogs() []string
	// AddSoftWatchdog adds the kernel's own to them. It may be slow.
	AddSoftWatchdog() error
	// Open starts a watchdog, or feeds one that runs.
	Open(device string) (watchdog, error)
	// Reset does not return if it works.
	Reset() error
}

// watchdog is an open device. If the process ends without Disarm, it keeps counting.
type watchdog interface {
	// SetTimeout returns the timeout that the device has, which may be longer than was asked for.
	SetTimeout() (seconds int, err error)
	Feed() error
	Disarm() error
}

// kernel is the real hardware.
type kernel struct{}

func (kernel) Watchdogs() []string {
	devices, _ := filepath.Glob("/dev/watchdog[0-9]*") // the pattern is sound
	return devices
}

func (kernel) AddSoftWatchdog() error {
	out, err := exec.Command("modprobe", "softdog").CombinedOutput()
	if err != nil {
		return fmt.Errorf("modprobe softdog: %w: %s", err, strings.TrimSpace(string(out)))
	}
	return nil
}

func (kernel) Reset() error {
	return os.NewSyscallError("reboot", unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART))
}

func (kernel) Open(path string) (watchdog, error) {
	var stat unix.Stat_t
	if err := unix.Stat(path, &stat); err != nil {
		return nil, err
	}
	if err := checkStoppable("/", &stat); err != nil {
		return nil, err
	}
	// Not an os.File, which the garbage collector may close.
	fd, err := unix.Open(path, unix.O_WRONLY|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.EBUSY) {
		return nil, errors.New("another program has it, as systemd does with RuntimeWatchdogSec")
	} else if err != nil {
		return nil, err
	}
	return device(fd), nil
}

// checkStoppable must pass before a device is opened. One that ignores Disarm would reset the node whenever a voter
// stops in order.
func checkStoppable(root folder, stat *unix.Stat_t) error {
	if stat.Mode&unix.S_IFMT != unix.S_IFCHR {
		return nil // it has no driver
	}
	file := fmt.Sprintf("/sys/dev/char/%d:%d/nowayout", unix.Major(stat.Rdev), unix.Minor(stat.Rdev))
	setting, err := os.ReadFile(root.path(file))
	if err != nil {
		return fmt.Errorf("only a kernel with CONFIG_WATCHDOG_SYSFS tells whether it can be stopped: %w", err)
	}
	if strings.TrimSpace(string(setting)) != "0" {
		return errors.New("its driver has nowayout set, so it could never be stopped")
	}
	return nil
}

type device int

func (d device) SetTimeout() (int, error) {
	info, err := unix.IoctlGetWatchdogInfo(int(d))
	if err != nil {
		return 0, fmt.Errorf("it is no watchdog: %w", err)
	}
	if info.Options&unix.WDIOF_MAGICCLOSE == 0 || info.Options&unix.WDIOF_ALARMONLY != 0 {
		return 0, errors.New("it would not reset the node if its holder died")
	}
	const wanted = int(protocol.WatchdogTimeout / time.Second)
	_ = unix.IoctlSetPointerInt(int(d), unix.WDIOC_SETTIMEOUT, wanted) // some have a fixed timeout, which may do
	seconds, err := unix.IoctlGetUint32(int(d), unix.WDIOC_GETTIMEOUT)
	if err != nil {
		return 0, fmt.Errorf("read its timeout: %w", err)
	}
	if int(seconds) < wanted {
		return 0, fmt.Errorf("its timeout of %d s is too short for a busy node", seconds)
	}
	return int(seconds), d.Feed()
}

func (d device) Feed() error {
	_, err := unix.Write(int(d), []byte{0})
	return err
}

func (d device) Disarm() error {
	_, err := unix.Write(int(d), []byte("V"))
	return errors.Join(err, unix.Close(int(d)))
}

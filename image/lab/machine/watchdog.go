package machine

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// WatchdogReset is the line on the console of a node in namespaces that its watchdog has reset.
const WatchdogReset = "keelson-lab: the watchdog resets the node"

const (
	watchdogFile   = "watchdog"
	watchdogDevice = "/dev/watchdog0"

	defaultWatchdogSeconds = 60
	maxWatchdogSeconds     = 65535
)

// watchdog is the stand-in for a node in namespaces. It behaves as Linux's watchdog core does for a driver with a
// magic close. Its timer is in the supervisor, so it counts while the node is frozen, and all that it can do is to
// end that node's boot. Only the file's server calls its methods.
type watchdog struct {
	timer   *time.Timer
	seconds uint32
	// mayStop is true after a write with a V in it.
	isOpen, mayStop bool
}

func newWatchdog() *watchdog {
	w := &watchdog{timer: time.NewTimer(time.Hour), seconds: defaultWatchdogSeconds}
	w.timer.Stop()
	return w
}

func (w *watchdog) feed() { w.timer.Reset(time.Duration(w.seconds) * time.Second) }

func (w *watchdog) open() unix.Errno {
	if w.isOpen {
		return unix.EBUSY
	}
	w.isOpen, w.mayStop = true, false
	w.feed()
	return 0
}

func (w *watchdog) write(data []byte) {
	w.mayStop = bytes.ContainsRune(data, 'V')
	w.feed()
}

func (w *watchdog) release() {
	if w.isOpen = false; w.mayStop {
		w.timer.Stop()
	} else {
		w.feed()
	}
}

func (w *watchdog) ioctl(command uint32, in []byte) ([]byte, unix.Errno) {
	switch command {
	case unix.WDIOC_GETSUPPORT:
		info := unix.WatchdogInfo{Options: unix.WDIOF_SETTIMEOUT | unix.WDIOF_MAGICCLOSE | unix.WDIOF_KEEPALIVEPING}
		copy(info.Identity[:], "Keelson lab")
		return encode(info), 0
	case unix.WDIOC_KEEPALIVE:
		w.feed()
		return nil, 0
	case unix.WDIOC_SETTIMEOUT:
		seconds := binary.NativeEndian.Uint32(in)
		if seconds < 1 || seconds > maxWatchdogSeconds {
			return nil, unix.EINVAL
		}
		w.seconds = seconds
		w.feed()
		return encode(w.seconds), 0
	case unix.WDIOC_GETTIMEOUT:
		return encode(w.seconds), 0
	}
	return nil, unix.ENOTTY
}

// attachWatchdog returns a channel that gets a value when the node is to be reset. It is nil if there is no watchdog.
func (n Node) attachWatchdog() (expired <-chan time.Time, detach func() error, err error) {
	if !n.Watchdog {
		return nil, func() error { return nil }, nil
	}
	w := newWatchdog()
	if detach, err = mountDevice(n.path(watchdogFile), w); err != nil {
		return nil, nil, fmt.Errorf("make the watchdog, which needs /dev/fuse: %w", err)
	}
	return w.timer.C, detach, nil
}

// showWatchdog runs in the bootloader.
func (n Node) showWatchdog() error {
	if !n.Watchdog {
		return nil
	}
	inNode := n.path(rootDir) + watchdogDevice
	return inOrder(
		func() error { return os.WriteFile(inNode, nil, 0o600) },
		func() error { return bind(n.path(watchdogFile), inNode) },
	)
}

package node

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/plugins/internal/nodeclock"
	"keelson.dev/keelson/sdk"
)

type kernelClock struct{}

func (kernelClock) now() time.Time { return time.Now() }

func (kernelClock) uptime() time.Duration { return nodeclock.Uptime() }

// synchronised goes by the error bound, as timedatectl does: chrony may leave
// the kernel's own flag alone. The bound is 16 s until a time daemon lowers it.
func (kernelClock) synchronised() bool {
	var state unix.Timex // with no mode set, the call only reads
	_, err := unix.Adjtimex(&state)
	return err == nil && time.Duration(state.Maxerror)*time.Microsecond < 16*time.Second
}

func (kernelClock) set(host *sdk.Host, to time.Time) error {
	if !ownsClock(host) {
		return errors.New("the device is only a folder of this machine")
	}
	moment := unix.NsecToTimespec(to.UnixNano())
	return unix.ClockSettime(unix.CLOCK_REALTIME, &moment)
}

// ownsClock is false in tests and on a workstation, whose clock is not the device's.
func ownsClock(host *sdk.Host) bool { return host.Path("/") == "/" }

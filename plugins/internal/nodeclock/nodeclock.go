// Package nodeclock has what the node plugin, which sets the clock at boot, shares with other plugins.
package nodeclock

import (
	"time"

	"golang.org/x/sys/unix"
)

const (
	// Component is ready once the clock shows a possible time.
	Component = "node-clock"
	// OutputGuessed is "false" if that time is from a working hardware clock. Otherwise it is only a lower bound.
	OutputGuessed = "guessed"
)

// Earliest is before any release of Keelson, so a clock that says less is not set.
func Earliest() time.Time { return time.Date(2025, time.January, 1, 0, 0, 0, 0, time.UTC) }

// Uptime never jumps, and is the same for every process of one boot.
func Uptime() time.Duration {
	var uptime unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &uptime) // every supported kernel has it
	return time.Duration(uptime.Nano())
}

package initsys

import (
	"context"
	"os"
	"strings"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"
)

// heartbeatPeriod is a quarter of the time between two of OpenRC's health checks.
const heartbeatPeriod = 30 * time.Second

// Notifier tells the init system how the host is doing. It finds systemd
// through the environment.
type Notifier struct {
	// Heartbeat, if set, is a file that OpenRC's health check deletes, and wants
	// to find again the next time.
	Heartbeat string
}

// Ready ends the host's start job. Call it once the control socket serves.
func (Notifier) Ready() { notify(daemon.SdNotifyReady) }

// Status sets the line that "systemctl status" shows.
func (Notifier) Status(text string) {
	// A line break would start another assignment.
	notify("STATUS=" + strings.Join(strings.Fields(text), " "))
}

// Stopping says that the host is on its way out.
func (Notifier) Stopping() { notify(daemon.SdNotifyStopping) }

// Watchdog pings the init system each time alive agrees, until ctx ends. It
// returns at once if nobody watches.
func (n Notifier) Watchdog(ctx context.Context, alive func(ctx context.Context) bool) {
	interval, ping := heartbeatPeriod, func() { _ = os.WriteFile(n.Heartbeat, nil, 0o600) } // OpenRC notices a failure
	if limit, err := daemon.SdWatchdogEnabled(false); err == nil && limit > 0 {
		// Several chances per limit, so that one slow answer is not fatal.
		interval, ping = limit/4, func() { notify(daemon.SdNotifyWatchdog) }
	} else if n.Heartbeat == "" {
		return
	}
	ticker := time.NewTicker(interval)
	defer ticker.Stop()
	for {
		asking, cancel := context.WithTimeout(ctx, interval)
		if alive(asking) {
			ping()
		}
		cancel()
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}

func notify(state string) {
	_, _ = daemon.SdNotify(false, state) // systemd notices a missing message
}

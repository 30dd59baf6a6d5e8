package fence

import (
	"cmp"
	"fmt"
	"strings"

	"keelson.dev/keelson/plugins/failover/protocol"
)

// act does with the watchdog what the machine has decided.
func (d *daemon) act(action protocol.Action) error {
	if starving := action == protocol.Starve; starving != d.starving {
		if d.starving = starving; starving {
			d.log.Warn("no majority of the voters answers; the watchdog will reset this node unless one does")
		} else if action == protocol.Feed {
			d.log.Info("a majority of the voters answers")
		}
	}
	switch action {
	case protocol.Arm:
		return d.arm()
	case protocol.Disarm:
		return d.disarm()
	case protocol.Feed:
		if err := d.reopen(); err != nil {
			return err
		}
		return d.watchdog.Feed()
	case protocol.Reset:
		return d.hardware.Reset()
	}
	return nil
}

// reopen takes over the watchdog that an earlier run has left running.
func (d *daemon) reopen() (err error) {
	if d.watchdog == nil {
		if d.watchdog, err = d.hardware.Open(d.report.Watchdog); err != nil {
			return fmt.Errorf("open %s again: %w", d.report.Watchdog, err)
		}
	}
	return nil
}

func (d *daemon) disarm() error {
	if d.report.Watchdog == "" {
		return nil
	}
	err := d.reopen()
	if err == nil {
		err = d.watchdog.Disarm()
	}
	d.watchdog, d.report.Watchdog = nil, ""
	return err
}

func (d *daemon) arm() error {
	if err := d.disarm(); err != nil {
		return err
	}
	devices := d.hardware.Watchdogs()
	if d.settings.Watchdog != "" {
		devices = []string{d.settings.Watchdog}
	}
	var problems []string
	for _, device := range devices {
		seconds, err := d.start(device)
		if err == nil {
			d.machine.Armed(d.ticked, seconds)
			d.report.Problem = ""
			d.log.Info("promised to reset without a majority", "watchdog", device, "seconds", seconds)
			return nil
		}
		problems = append(problems, fmt.Sprintf("%s: %v", device, err))
	}
	if d.settings.Watchdog == "" && !d.triedSoft {
		d.triedSoft = true
		go func() {
			if err := d.hardware.AddSoftWatchdog(); err != nil {
				d.log.Warn("found no watchdog, and could not add the kernel's", "error", err)
			}
		}()
		return nil
	}
	d.report.Problem = cmp.Or(strings.Join(problems, "; "), "it has no /dev/watchdog0, and softdog does not load")
	return nil
}

func (d *daemon) start(device string) (seconds int, err error) {
	d.report.Watchdog = device
	if err = d.publish(); err == nil {
		d.watchdog, err = d.hardware.Open(device)
	}
	if err != nil {
		d.watchdog, d.report.Watchdog = nil, ""
		return 0, err
	}
	if seconds, err = d.watchdog.SetTimeout(); err != nil {
		_ = d.disarm() // the first error is the cause
	}
	return seconds, err
}

package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/operator/report"
	"keelson.dev/keelson/sdk/private/retry"
)

// redialGap paces attempts to reach a host that is starting or restarting.
const redialGap = 50 * time.Millisecond

var errEnough = errors.New("seen enough")

// follow hands each new status to see until that has seen enough, or fails. A
// host that is away shows as a device whose fault says so.
func (a App) follow(ctx context.Context, see func(report.Device) (enough bool, err error)) error {
	receive := func(device report.Device) error {
		enough, err := see(device)
		if enough && err == nil {
			return errEnough
		}
		return err
	}
	for {
		err := control.Watch.Do(ctx, a.client(), control.None{}, receive)
		if errors.Is(err, control.ErrNotRunning) {
			err = receive(report.Device{Fault: err.Error(), Summary: err.Error()})
		}
		if errors.Is(err, errEnough) {
			return nil
		} else if err != nil {
			return err
		}
		if retry.Sleep(ctx, redialGap) != nil {
			return context.Cause(ctx)
		}
	}
}

func (a App) watchStatus(ctx context.Context, untilReady bool) error {
	show := a.changePrinter()
	if a.screen().width > 0 {
		show = a.redrawer()
	}
	err := a.follow(ctx, func(device report.Device) (bool, error) { return untilReady && device.Ready, show(device) })
	if ctx.Err() != nil && !untilReady {
		return nil // an interrupt is how a watch ends
	}
	return err
}

// redrawer draws each status over the last, in place.
func (a App) redrawer() func(report.Device) error {
	var drawn []string
	return func(device report.Device) error {
		s := a.screen()
		lines := s.render(device)
		lines = lines[max(0, len(lines)-max(s.height-1, 1)):]
		var frame strings.Builder
		if len(drawn) > 0 {
			fmt.Fprintf(&frame, "\x1b[%dA", len(drawn))
		}
		for i, line := range lines {
			// Lines that stand are not sent again: the link may be slow.
			if i >= len(drawn) || drawn[i] != line {
				frame.WriteString("\r" + line + "\x1b[K")
			}
			frame.WriteString("\n")
		}
		drawn = lines
		_, err := fmt.Fprint(a.Stdout, frame.String(), "\x1b[J")
		return err
	}
}

// changePrinter prints a plain line for each change, for pipes and logs.
func (a App) changePrinter() func(report.Device) error {
	shown := map[string]string{}
	return func(device report.Device) error {
		var lines []string
		note := func(key, text string) {
			if shown[key] != text {
				shown[key] = text
				lines = append(lines, fmt.Sprintf("%7s  %s", seconds(device.Now), text))
			}
		}
		for _, c := range device.Components {
			note(c.Name, strings.TrimSpace(fmt.Sprintf("%-24s %-9s %s", c.Name, c.State, c.Detail())))
		}
		for _, warning := range device.AllWarnings() {
			note(warning, "warning: "+warning)
		}
		if device.Ready || device.Fault != "" {
			note("", headline(device))
		} else {
			delete(shown, "")
		}
		return a.print(lines...)
	}
}

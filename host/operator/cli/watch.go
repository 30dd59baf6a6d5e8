package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/operator/report"
	"keelson.dev/keelson/sdk/private/errkind"
	"keelson.dev/keelson/sdk/private/retry"
)

// redialGap paces attempts to reach a host that is starting or restarting.
const redialGap = 50 * time.Millisecond

var errEnough = errors.New("seen enough")

// follow hands each new status to see until that has seen enough, or fails. A
// host that is not running shows as a device whose fault says so.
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
			// Unchanged lines are not sent again: the link may be slow.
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

const defaultTimeout = 15 * time.Minute

func (a App) waitCommand() *cobra.Command {
	var timeout time.Duration
	command := &cobra.Command{
		Use:   "wait [COMPONENT]",
		Args:  cobra.MaximumNArgs(1),
		Short: "Wait until the device, or a component, is ready",
		Long: `Wait until the device, or a component, is ready. If keelson is not running yet,
this waits for it to start.

COMPONENT may also be a capability, such as kubernetes-api, or a plugin.
Exits with 3 after the timeout, or if the component does not apply to this node.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.await(cmd.Context(), timeout, func(device report.Device) (report.Verdict, error) {
				return device.Explain(strings.Join(args, ""))
			})
		},
	}
	command.Flags().DurationVar(&timeout, "timeout", defaultTimeout,
		"give up after this long and say why; 0 means no limit")
	return command
}

// await follows the status until evaluate finds it ready.
func (a App) await(
	ctx context.Context, timeout time.Duration, evaluate func(report.Device) (report.Verdict, error),
) error {
	if timeout != 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, timeout)
		defer cancel()
	}
	verdict := report.Verdict{Sentence: "keelson has not answered"}
	err := a.follow(ctx, func(device report.Device) (enough bool, err error) {
		verdict, err = evaluate(device)
		return verdict.Ready || verdict.Never, err
	})
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return errkind.Mark(fmt.Errorf("gave up after %s: %s", timeout, verdict.Sentence), errNotReady)
	case err != nil:
		return err
	case verdict.Never:
		return errkind.Mark(errors.New(verdict.Sentence), errNotReady)
	}
	return a.print(verdict.Sentence)
}

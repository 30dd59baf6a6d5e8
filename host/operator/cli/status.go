package cli

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/operator/report"
)

func (a App) status(ctx context.Context) (report.Device, error) {
	noAnswer := errors.New(`keelson runs but gave no answer in 30s: see "keelson logs"`)
	ctx, cancel := context.WithTimeoutCause(ctx, 30*time.Second, noAnswer)
	defer cancel()
	return control.Status.Do(ctx, a.client(), control.None{})
}

func (a App) statusCommand() *cobra.Command {
	var asJSON, watch, untilReady bool
	command := &cobra.Command{
		Use:   "status",
		Args:  cobra.NoArgs,
		Short: "Show the state of every component, and what the device is waiting for",
		Long: `Show the state of every component, warnings, image imports, how the last boot
ended, and what the device is waiting for. A component is in one of these states:

  blocked         It waits for other components.
  applying        It is being set up.
  waiting         It is set up, but not ready yet.
  ready           It works, on this node and in this boot.
  unknown         It was ready, but cannot be checked now.
  retrying        It failed or made no progress, and will be tried again.
  paused          It is not ready, and is not repaired until "keelson resume".
  stopped         It was stopped by "keelson stop" or "keelson restart".
  not-applicable  It has no use on this node, or was removed.
  set-aside       It is excluded because of an error in its plugin or config.

The device is ready when every required component is ready or not-applicable.
Exits with 3 if it is not. With --json, read the field "ready" instead.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if watch || untilReady {
				return a.watchStatus(cmd.Context(), untilReady)
			}
			device, err := a.status(cmd.Context())
			switch {
			case err != nil:
				return err
			case asJSON:
				return printJSON(a, device)
			}
			if err := a.print(screen{colour: a.screen().colour}.render(device)...); err != nil || device.Ready {
				return err
			}
			return errNotReady
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	command.Flags().BoolVarP(&watch, "watch", "w", false, "keep showing changes; in a pipe, print a line for each")
	command.Flags().BoolVar(&untilReady, "until-ready", false, "like --watch, but exit once the device is ready")
	command.MarkFlagsMutuallyExclusive("json", "watch")
	command.MarkFlagsMutuallyExclusive("json", "until-ready")
	return command
}

func (a App) whyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "why [COMPONENT]",
		Args:  cobra.MaximumNArgs(1),
		Short: "Say in one sentence why the device, or a component, is not ready",
		Long: `Say in one sentence why the device, or a component, is not ready: the root cause,
and which other components it blocks.

COMPONENT may also be a capability, such as kubernetes-api, or a plugin.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			device, err := a.status(cmd.Context())
			if err != nil {
				return err
			}
			verdict, err := device.Explain(strings.Join(args, ""))
			if err != nil {
				return err
			}
			return a.print(verdict.Sentence)
		},
	}
}

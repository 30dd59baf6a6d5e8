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
	ctx, cancel := context.WithTimeoutCause(ctx, 30*time.Second, errors.New(`keelson runs but gave no answer in 30s: see "keelson logs"`))
	defer cancel()
	return control.Status.Do(ctx, a.client(), control.None{})
}

func (a App) statusCommand() *cobra.Command {
	var asJSON, watch, untilReady bool
	command := &cobra.Command{
		Use: "status", Short: "Show every component, and what the device is waiting for", Args: cobra.NoArgs,
		Long: `Show every component, and what the device is waiting for.

Exits with 3 if the device is not ready, except with --json, which says so itself.`,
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
	command.Flags().BoolVarP(&watch, "watch", "w", false, "keep showing changes")
	command.Flags().BoolVar(&untilReady, "until-ready", false, "watch, and stop once the device is ready")
	command.MarkFlagsMutuallyExclusive("json", "watch")
	command.MarkFlagsMutuallyExclusive("json", "until-ready")
	return command
}

func (a App) whyCommand() *cobra.Command {
	return &cobra.Command{
		Use: "why [COMPONENT]", Short: "Say in one sentence what a component, or the device, is waiting for", Args: cobra.MaximumNArgs(1),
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

package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/sdk"
)

func (a App) drainCommand() *cobra.Command {
	return a.outageCommand(sdk.Drain, `Move this node's pods away, and keep it empty until "keelson uncordon"`)
}

func (a App) rebootCommand() *cobra.Command {
	command := a.outageCommand(sdk.Reboot, "Drain this node, reboot it, and put it back in service")
	_ = command.MarkFlagRequired("reason") // it fails only for a flag that is not there
	return command
}

func (a App) outageCommand(action sdk.Action, summary string) *cobra.Command {
	outage, dryRun := sdk.Outage{Action: action}, false
	command := &cobra.Command{
		Use: string(action), Short: summary, Args: cobra.NoArgs,
		Long: summary + `.

Every plugin may refuse, disruption budgets hold, and only one node of a cluster is down
on purpose at a time. If it cannot be done, the node goes back in service.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if dryRun {
				if _, err := control.AskOutage.Do(cmd.Context(), a.client(), outage); err != nil {
					return err
				}
				return a.print("no plugin and no other node objects")
			}
			last := ""
			err := control.Disrupt.Do(cmd.Context(), a.client(), outage, func(step string) error {
				last = step
				return a.print(step)
			})
			if last == control.Rebooting && errors.Is(err, control.ErrNotRunning) {
				return nil // the shutdown has reached the host
			}
			return err
		},
	}
	flags := command.Flags()
	flags.StringVar(&outage.Reason, "reason", "", "why, for the other nodes and the next boot to show")
	flags.BoolVar(&outage.AllowStop, "allow-stop", false, "let workloads that cannot move be stopped")
	flags.BoolVar(&outage.Force, "force", false, "overrule plugins, other nodes and disruption budgets")
	flags.BoolVar(&dryRun, "dry-run", false, "only ask the plugins and the other nodes")
	flags.DurationVar(&outage.Timeout, "timeout", 0, "how long to wait for pods to go (default 5m, or 35s with --force)")
	return command
}

func (a App) uncordonCommand() *cobra.Command {
	return &cobra.Command{
		Use: "uncordon", Short: "Put this node back in service, and let another go down", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if _, err := control.Uncordon.Do(cmd.Context(), a.client(), control.None{}); err != nil {
				return err
			}
			return a.print("back in service")
		},
	}
}

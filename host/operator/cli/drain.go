package cli

import (
	"errors"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/sdk"
)

func (a App) drainCommand() *cobra.Command {
	return a.outageCommand(sdk.Drain, `Evict this node's pods, and keep it empty until "keelson uncordon"`,
		`Cordon this node and evict its pods. It stays empty until "keelson uncordon", even
after a reboot. Static pods and the pods of DaemonSets stay.`)
}

func (a App) rebootCommand() *cobra.Command {
	command := a.outageCommand(sdk.Reboot, "Drain this node, reboot it, and uncordon it afterwards",
		`Drain this node, reboot it, and uncordon it afterwards. If no other node can run
its pods, none is evicted. Without the Kubernetes API, only --force reboots.`)
	_ = command.MarkFlagRequired("reason") // it fails only for a flag that is not there
	return command
}

func (a App) outageCommand(action sdk.Action, short, long string) *cobra.Command {
	outage, dryRun := sdk.Outage{Action: action}, false
	command := &cobra.Command{
		Use:   string(action),
		Args:  cobra.NoArgs,
		Short: short,
		Long: long + `

Only one node of a cluster may be taken down at a time, any plugin may refuse, and
PodDisruptionBudgets are respected. After a refusal, a timeout or Ctrl-C, the node
is uncordoned again, unless it was cordoned before.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if dryRun {
				if _, err := control.AskOutage.Do(cmd.Context(), a.client(), outage); err != nil {
					return err
				}
				return a.print("no plugin or other node would refuse")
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
	flags.StringVar(&outage.Reason, "reason", "", "the reason, which other nodes and \"keelson boots\" show")
	flags.BoolVar(&outage.AllowStop, "allow-stop", false,
		"stop workloads that cannot move, such as a pod with no controller")
	flags.BoolVar(&outage.Force, "force", false, "go on even if plugins, other nodes or disruption budgets refuse")
	flags.BoolVar(&dryRun, "dry-run", false, "only check whether a plugin or another node would refuse")
	flags.DurationVar(&outage.Timeout, "timeout", 0, "how long to wait for evictions (default 5m, or 35s with --force)")
	return command
}

func (a App) uncordonCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "uncordon",
		Args:  cobra.NoArgs,
		Short: "Let pods run on this node again after a drain",
		Long: `Let pods run on this node again after a drain. This also releases the cluster's
lock, so that another node can be drained or rebooted.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if _, err := control.Uncordon.Do(cmd.Context(), a.client(), control.None{}); err != nil {
				return err
			}
			return a.print("back in service")
		},
	}
}

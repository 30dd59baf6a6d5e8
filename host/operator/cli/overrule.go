package cli

import (
	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/operator/control"
)

func (a App) overruleCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "overrule NODE",
		Args:  cobra.ExactArgs(1),
		Short: "Let the cluster's add-ons change without waiting for a node that is down",
		Long: `Let the cluster's add-ons change without waiting for a node that is down.

An add-on that the whole cluster shares is changed only when the nodes agree on its
version and config, so a node that is down can block a change. Run this on a control
plane to ignore that node until it is Ready again.`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := control.Overrule.Do(cmd.Context(), a.client(), args[0]); err != nil {
				return err
			}
			return a.print("changes to add-ons do not wait for node " + args[0] + " until it is Ready again")
		},
	}
}

package cli

import (
	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/operator/control"
)

func (a App) overruleCommand() *cobra.Command {
	return &cobra.Command{
		Use: "overrule NODE", Short: "Let the cluster's add-ons change without an absent node's agreement", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if _, err := control.Overrule.Do(cmd.Context(), a.client(), args[0]); err != nil {
				return err
			}
			return a.print("node " + args[0] + " has no say until it is Ready again")
		},
	}
}

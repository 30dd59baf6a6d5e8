package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/image/plugin/scaffold"
)

func pluginCommand() *cobra.Command {
	var keelson string
	create := &cobra.Command{
		Use:   "new DIR",
		Short: "Write a working plugin, named after its folder",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := scaffold.New(cmd.Context(), args[0], keelson); err != nil {
				return err
			}
			_, err := fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s. There, run: make test check\n", args[0])
			return err
		},
	}
	create.Flags().StringVar(&keelson, "keelson", "", "build against this `PATH|GIT-URL` (default: the checkout around this program or folder)")
	cmd := &cobra.Command{
		Use: "plugin", Short: "Tools for plugin authors", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(create)
	return cmd
}

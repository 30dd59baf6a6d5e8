package cli

import (
	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/installer"
)

// installCommand is what preinit becomes on an installer stick.
func installCommand() *cobra.Command {
	return &cobra.Command{
		Use: "install STICK", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error { return installer.Boot(cmd.Context(), args[0]) },
	}
}

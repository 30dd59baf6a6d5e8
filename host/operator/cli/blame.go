package cli

import (
	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/operator/blame"
)

func (a App) blameCommand() *cobra.Command {
	var asSVG bool
	command := &cobra.Command{
		Use: "blame", Short: "Show where this boot's time went, and its critical path", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			device, err := a.status(cmd.Context())
			if err != nil {
				return err
			}
			if asSVG {
				return a.print(blame.Of(device).SVG())
			}
			return a.print(blame.Of(device).Text(max(a.screen().width, 80))...)
		},
	}
	command.Flags().BoolVar(&asSVG, "svg", false, "print the timeline as an SVG image")
	return command
}

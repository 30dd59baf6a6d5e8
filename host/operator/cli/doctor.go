package cli

import (
	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/operator/doctor"
)

func (a App) doctorCommand() *cobra.Command {
	var b board
	var output doctor.Output
	target := doctor.Target{Root: a.Root, Running: true}
	command := &cobra.Command{
		Use: "doctor", Short: "Say what this device lacks for its config, and exit with 3 if anything", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			described, err := a.survey(cmd.Context(), b)
			if err != nil {
				return err
			}
			report, err := doctor.Examine(target, described)
			if err != nil {
				return err
			}
			if passed, err := output.Write(a.Stdout, report); passed || err != nil {
				return err
			}
			return errNotReady
		},
	}
	command.Flags().StringVar(&b.configFile, "config", "", "check for this `FILE`, and config.d beside it, in place of the device's config")
	output.AddFlags(command.Flags(), &target)
	return command
}

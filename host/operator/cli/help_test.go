package cli

import (
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
)

func TestEveryCommandAndFlagHasHelp(t *testing.T) {
	var check func(command *cobra.Command)
	check = func(command *cobra.Command) {
		if !command.Hidden && (command.Short == "" || len(command.Short) > 80) {
			t.Errorf("%s needs a summary of one short line, not %q", command.CommandPath(), command.Short)
		}
		command.Flags().VisitAll(func(flag *pflag.Flag) {
			if flag.Usage == "" {
				t.Errorf("%s --%s has no help", command.CommandPath(), flag.Name)
			}
		})
		for _, subcommand := range command.Commands() {
			check(subcommand)
		}
	}
	check(App{}.rootCommand())
}

package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/operator/control"
)

func (a App) pauseCommand() *cobra.Command {
	return a.holdCommand("pause", "Stop applying and repairing a component, for work by hand; this outlasts reboots", control.Pause)
}

func (a App) resumeCommand() *cobra.Command {
	return a.holdCommand("resume", "Manage a paused or removed component again", control.Resume)
}

func (a App) holdCommand(verb, summary string, call control.Call[string, []string]) *cobra.Command {
	return &cobra.Command{
		Use: verb + " COMPONENT", Short: summary, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			names, err := call.Do(cmd.Context(), a.client(), args[0])
			if err != nil {
				return err
			}
			if len(names) == 0 {
				return a.print("nothing to " + verb)
			}
			return a.print(verb + "d " + strings.Join(names, ", "))
		},
	}
}

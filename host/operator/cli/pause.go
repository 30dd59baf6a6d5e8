package cli

import (
	"strings"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/operator/control"
)

func (a App) pauseCommand() *cobra.Command {
	command := a.componentCommand("pause", control.Pause)
	command.Short = "Stop applying and repairing a component, so that you can change it by hand"
	command.Long = command.Short + `.

The component keeps running and is still checked. It stays paused until "keelson
resume", even after a reboot. The name of a plugin means all its components. For an
add-on that the whole cluster shares, pause it on every control plane.`
	return command
}

func (a App) resumeCommand() *cobra.Command {
	command := a.componentCommand("resume", control.Resume)
	command.Short = "Manage a paused component again, or reinstall a removed one"
	command.Long = command.Short + `.

Manual changes to it may be overwritten; "keelson diff" shows which.`
	return command
}

func (a App) componentCommand(name string, call control.Call[string, []string]) *cobra.Command {
	return &cobra.Command{
		Use:  name + " COMPONENT",
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			names, err := call.Do(cmd.Context(), a.client(), args[0])
			if err != nil {
				return err
			}
			if len(names) == 0 {
				return a.print("nothing to " + name)
			}
			return a.print(name + "d " + strings.Join(names, ", "))
		},
	}
}

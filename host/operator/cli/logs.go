package cli

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/operator/logs"
)

func (a App) logsCommand() *cobra.Command {
	var follow bool
	command := &cobra.Command{
		Use:   "logs [COMPONENT]",
		Args:  cobra.MaximumNArgs(1),
		Short: "Print keelson's log, or only the lines of one component or plugin",
		Long: `Print keelson's log, or only the lines of one component or plugin.

The log comes from the journal or, under OpenRC, from /var/log/keelson.log. For the
logs of a service such as the kubelet, use the init system or "keelson bundle".`,
		RunE: func(cmd *cobra.Command, args []string) error {
			sources, wanted := a.logSources(cmd.Context(), args), len(args) == 0
			return logs.Read(cmd.Context(), a.Root, follow, func(line string) error {
				if source, continues := logs.Source(line); len(args) > 0 && !continues {
					wanted = slices.Contains(sources, source)
				}
				if !wanted {
					return nil
				}
				return a.print(line)
			})
		},
	}
	command.Flags().BoolVarP(&follow, "follow", "f", false, "keep printing new lines")
	return command
}

// logSources adds a plugin's components and a capability's providers to the
// names, if the host is there to tell. The log must be readable when it is not.
func (a App) logSources(ctx context.Context, names []string) []string {
	if len(names) == 0 {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	device, _ := a.status(ctx)
	for _, c := range device.Components {
		if c.Plugin == names[0] || slices.Contains(c.Provides, names[0]) {
			names = append(names, c.Name)
		}
	}
	return names
}

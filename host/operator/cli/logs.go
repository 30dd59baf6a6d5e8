package cli

import (
	"context"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/operator/logs"
)

func (a App) logsCommand() *cobra.Command {
	var follow, scrub bool
	command := &cobra.Command{
		Use:   "logs [COMPONENT]",
		Args:  cobra.MaximumNArgs(1),
		Short: "Print keelson's log, or only the lines of one component or plugin",
		Long: `Print keelson's log, or only the lines of one component or plugin.

The log comes from the journal or, under OpenRC, from /var/log/keelson.log. For the
logs of a service such as the kubelet, use the init system or "keelson bundle".`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if scrub {
				return a.printScrubbedLog(cmd.Context(), args)
			}
			return a.readLog(cmd.Context(), args, follow, func(line string) error { return a.print(line) })
		},
	}
	command.Flags().BoolVarP(&follow, "follow", "f", false, "keep printing new lines")
	command.Flags().BoolVar(&scrub, "scrub", false, "remove known secrets; keelson must be running")
	command.MarkFlagsMutuallyExclusive("follow", "scrub")
	return command
}

func (a App) readLog(ctx context.Context, names []string, follow bool, emit func(line string) error) error {
	sources, wanted := a.logSources(ctx, names), len(names) == 0
	return logs.Read(ctx, a.Root, follow, func(line string) error {
		if source, continues := logs.Source(line); len(names) > 0 && !continues {
			wanted = slices.Contains(sources, source)
		}
		if !wanted {
			return nil
		}
		return emit(line)
	})
}

// printScrubbedLog scrubs the log as a whole, since a private key has many lines.
func (a App) printScrubbedLog(ctx context.Context, names []string) error {
	secrets, err := control.Secrets.Do(ctx, a.client(), control.None{})
	if err != nil {
		return err
	}
	var text strings.Builder
	err = a.readLog(ctx, names, false, func(line string) error {
		text.WriteString(line + "\n")
		return nil
	})
	if err != nil {
		return err
	}
	_, err = io.WriteString(a.Stdout, logs.Scrubber(secrets)(text.String()))
	return err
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

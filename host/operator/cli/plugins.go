package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/sdk"
)

func (a App) pluginsCommand() *cobra.Command {
	var asJSON bool
	command := &cobra.Command{
		Use: "plugins", Short: "List the plugins' processes", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			device, err := a.status(cmd.Context())
			if err != nil {
				return err
			}
			if asJSON {
				return printJSON(a, device.Plugins)
			}
			rows := [][]string{{"PLUGIN", "VERSION", "PROTOCOL", "SHA256", "PID", "MEMORY", "RESTARTS", "STATE"}}
			for _, p := range device.Plugins {
				row := []string{p.Name, cmp.Or(p.Version, "-"), "-", fmt.Sprintf("%.12s", cmp.Or(p.SHA256, "-")), "-", "-", strconv.Itoa(p.Restarts), p.Fault}
				if p.Running {
					row[2], row[4], row[5], row[7] = strconv.Itoa(p.Protocol), strconv.Itoa(p.PID), mebibytes(p.Memory), "running"
				}
				rows = append(rows, row)
			}
			return a.print(table(rows)...)
		},
	}
	command.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return command
}

func (a App) reloadCommand() *cobra.Command {
	return &cobra.Command{
		Use: "reload", Short: "Take up changed config and plugins; an invalid config is refused", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			changes, err := control.Reload.Do(cmd.Context(), a.client(), control.None{})
			if err != nil {
				return err
			}
			if len(changes) == 0 {
				changes = []string{"nothing has changed"}
			}
			return a.print(changes...)
		},
	}
}

// addPluginCommands adds the running plugins' verbs, but none over one of ours.
func (a App) addPluginCommands(ctx context.Context, root *cobra.Command) error {
	// Help must not hang on a host that does.
	ctx, cancel := context.WithTimeoutCause(ctx, 5*time.Second, errors.New(`keelson does not answer yet: try again after "keelson wait"`))
	defer cancel()
	commands, err := control.Commands.Do(ctx, a.client(), control.None{})
	for _, c := range commands {
		if slices.ContainsFunc(root.Commands(), func(ours *cobra.Command) bool { return ours.Name() == c.Name }) {
			continue
		}
		root.AddCommand(&cobra.Command{
			Use: strings.TrimSpace(c.Name + " " + c.Usage), Short: c.Summary, DisableFlagParsing: true, DisableFlagsInUseLine: true,
			RunE: func(cmd *cobra.Command, args []string) error {
				if slices.Equal(args, []string{"--help"}) || slices.Equal(args, []string{"-h"}) {
					return cmd.Help()
				}
				dir, _ := os.Getwd() // most commands have no use for it
				err := a.client().Invoke(cmd.Context(), c.Name, sdk.Invocation{Args: args, Dir: dir, Stdin: a.Stdin, Stdout: a.Stdout, Stderr: a.Stderr})
				if cmd.Context().Err() != nil {
					return fmt.Errorf("%s was interrupted", c.Name)
				}
				return err
			},
		})
	}
	return err
}

// mayBeAPlugins says whether a word is neither a command that cobra adds late nor a slip for one of ours.
func mayBeAPlugins(root *cobra.Command, word string) bool {
	late := []string{"help", "completion", cobra.ShellCompRequestCmd, cobra.ShellCompNoDescRequestCmd}
	return !strings.HasPrefix(word, "-") && !slices.Contains(late, word) && len(root.SuggestionsFor(word)) == 0
}

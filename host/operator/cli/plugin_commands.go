package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/plugins"
	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/sdk"
)

// addPluginCommands adds the running plugins' subcommands, except those with the name of a built-in one.
func (a App) addPluginCommands(ctx context.Context, root *cobra.Command) error {
	// Help must not hang on a host that does.
	noAnswer := errors.New(`keelson does not answer yet: try again after "keelson wait"`)
	ctx, cancel := context.WithTimeoutCause(ctx, 5*time.Second, noAnswer)
	defer cancel()
	commands, err := control.Commands.Do(ctx, a.client(), control.None{})
	for _, c := range commands {
		if slices.ContainsFunc(root.Commands(), func(ours *cobra.Command) bool { return ours.Name() == c.Name }) {
			continue
		}
		root.AddCommand(&cobra.Command{
			Use: strings.TrimSpace(c.Name + " " + c.Usage), Short: c.Summary, DisableFlagParsing: true,
			DisableFlagsInUseLine: true,
			RunE: func(cmd *cobra.Command, args []string) error {
				if slices.Equal(args, []string{"--help"}) || slices.Equal(args, []string{"-h"}) {
					return cmd.Help()
				}
				dir, _ := os.Getwd() // most commands have no use for it
				invocation := sdk.Invocation{Args: args, Dir: dir, Stdin: a.Stdin, Stdout: a.Stdout, Stderr: a.Stderr}
				err := a.client().Invoke(cmd.Context(), c.Name, invocation)
				if cmd.Context().Err() != nil {
					return fmt.Errorf("%s was interrupted", c.Name)
				}
				return err
			},
		})
	}
	return err
}

// mayBePluginCommand says whether a word is neither a command that cobra adds late nor a typo of a built-in one.
func mayBePluginCommand(root *cobra.Command, word string) bool {
	late := []string{"help", "completion", cobra.ShellCompRequestCmd, cobra.ShellCompNoDescRequestCmd}
	return !strings.HasPrefix(word, "-") && !slices.Contains(late, word) && len(root.SuggestionsFor(word)) == 0
}

// addInstalledCommands adds, for their help alone, the subcommands of every plugin that is installed.
func (a App) addInstalledCommands(ctx context.Context, root *cobra.Command) error {
	dir := filepath.Join(a.Root, catalog.PluginDir)
	entries, err := os.ReadDir(dir)
	if err != nil && a.Dir != "" {
		dir = filepath.Join(a.Dir, "plugins")
		entries, err = os.ReadDir(dir)
	}
	if err != nil {
		return err
	}
	cfg, err := config.Load(config.Sources{Root: a.Root})
	if err != nil {
		return err
	}
	for _, entry := range entries {
		cfg.Plugins[entry.Name()] = config.Plugin{Enabled: true, SHA256: cfg.Plugins[entry.Name()].SHA256}
	}
	elsewhere := a.Root != "/" || dir != catalog.PluginDir
	options := plugins.Options{Dir: dir, Log: hclog.NewNullLogger(), Workstation: elsewhere}
	snapshot, err := catalog.Survey(ctx, a.Root, cfg, options)
	if err != nil {
		return err
	}
	for _, node := range snapshot.Graph.Nodes {
		for _, c := range node.Commands {
			if isUnknown(root, c.Name) {
				root.AddCommand(&cobra.Command{
					Use: strings.TrimSpace(c.Name + " " + c.Usage), Short: c.Summary, DisableFlagsInUseLine: true,
					Run: func(*cobra.Command, []string) {}, // only what can be run has a line of usage
				})
			}
		}
	}
	return nil
}

// helpTopic returns the command of "help COMMAND" or "COMMAND --help".
func helpTopic(args []string) string {
	switch {
	case len(args) == 2 && args[0] == "help":
		return args[1]
	case len(args) == 2 && (args[1] == "--help" || args[1] == "-h"):
		return args[0]
	}
	return ""
}

func isUnknown(root *cobra.Command, name string) bool {
	_, _, err := root.Find([]string{name})
	return err != nil
}

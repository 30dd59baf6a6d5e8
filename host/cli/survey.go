package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/catalog"
	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/plugins"
)

// board says which device to describe without asking a running host.
type board struct {
	configFile, pluginDir, root string
}

func (b *board) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&b.configFile, "config", "", "read this `FILE`, and config.d beside it, in place of the device's config")
	flags.StringVar(&b.pluginDir, "plugin-dir", "", "take the plugins from this `DIR` (default "+catalog.PluginDir+")")
	flags.StringVar(&b.root, "root", "", "take this `DIR` for the device's /, to find its manifests and programs")
}

func (b board) given() bool { return b != board{} }

// survey describes the device with plugin processes of its own.
func (a App) survey(ctx context.Context, b board) (*catalog.Snapshot, error) {
	root, err := filepath.Abs(cmp.Or(b.root, a.Root))
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(root); err != nil {
		return nil, fmt.Errorf("--root: %w", err)
	}
	dir, err := filepath.Abs(cmp.Or(b.pluginDir, filepath.Join(root, catalog.PluginDir)))
	if err != nil {
		return nil, err
	}
	if _, err := os.Stat(dir); err != nil {
		return nil, fmt.Errorf("no plugin folder; name one with --plugin-dir: %w", err)
	}
	cfg, err := config.Load(config.Sources{Root: root, File: b.configFile, Environ: a.Environ})
	if err != nil {
		return nil, err
	}
	elsewhere := b.pluginDir != "" || root != "/"
	return catalog.Survey(ctx, root, cfg, plugins.Options{Dir: dir, Log: hclog.NewNullLogger(), Workstation: elsewhere})
}

func (a App) validateCommand() *cobra.Command {
	var b board
	command := &cobra.Command{
		Use: "validate", Short: "Check a config with the real plugins, changing nothing", Args: cobra.NoArgs,
		Example: "  keelson validate --config board.toml --plugin-dir bin/plugins",
		RunE: func(cmd *cobra.Command, _ []string) error {
			snapshot, err := a.survey(cmd.Context(), b)
			if err != nil {
				return err
			}
			if err := snapshot.Err(); err != nil {
				return err
			}
			var lines []string
			for _, typo := range snapshot.Graph.Typos() {
				lines = append(lines, "warning: "+typo)
			}
			return a.print(append(lines, "valid: "+count(len(snapshot.Plugins), "plugin")+", "+count(len(snapshot.Graph.Nodes), "component"))...)
		},
	}
	b.addFlags(command)
	return command
}

package cli

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/plugins"
	"keelson.dev/keelson/host/plugins/catalog"
)

// board says which device to describe without asking a running host.
type board struct {
	configFile, pluginDir, root string
}

func (b *board) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&b.configFile, "config", "",
		"read this `FILE`, and config.d beside it, instead of the device's config")
	flags.StringVar(&b.pluginDir, "plugin-dir", "", "load the plugins from this `DIR` (default "+catalog.PluginDir+")")
	flags.StringVar(&b.root, "root", "", "use this `DIR` as the device's /, to find its manifests and programs")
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

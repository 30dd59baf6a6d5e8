package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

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
			if b.configFile != "" && b.root == "" {
				if builder := a.builderOf(b.configFile); builder != "" {
					return a.validateWith(cmd.Context(), builder, b.configFile)
				}
				a.complain(errors.New(`note: "keelson-image validate" also checks [build], objects and more settings`))
			}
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

// builderOf returns the keelson-image beside this program, if a board has a
// [build] table. Only that knows the board's plugins and add-ons.
func (a App) builderOf(configFile string) string {
	cfg, err := config.Load(config.Sources{File: configFile})
	// In /usr/bin this is a device, which has none of the files that the table names.
	if err != nil || cfg.Build == nil || a.Dir == "" || a.Dir == "/usr/bin" {
		return ""
	}
	builder, _ := exec.LookPath(filepath.Join(a.Dir, "keelson-image")) // empty if there is none
	return builder
}

func (a App) validateWith(ctx context.Context, builder, configFile string) error {
	cmd := exec.CommandContext(ctx, builder, "validate", "--config", configFile)
	cmd.Env, cmd.Stdout, cmd.Stderr = a.Environ, a.Stdout, a.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s validate: %w", builder, err)
	}
	return nil
}

// addInstalledCommands adds, for their help alone, the verbs of every plugin that is installed.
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

package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-hclog"
	"github.com/spf13/cobra"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/operator/doctor"
	"keelson.dev/keelson/host/plugins"
	"keelson.dev/keelson/host/plugins/catalog"
)

// rootCheck is the options of the check command.
type rootCheck struct {
	target                doctor.Target
	configFile, pluginDir string
}

func checkCommand() *cobra.Command {
	var c rootCheck
	var output doctor.Output
	cmd := &cobra.Command{
		Use: "check ROOTFS", Short: "Say what a root folder lacks for a config, and exit with 3 if anything", Args: cobra.ExactArgs(1),
		Example: "  keelson-image check build/rootfs --config board.toml --kernel-config linux/.config --persistent /var",
		RunE: func(cmd *cobra.Command, args []string) error {
			report, err := c.examine(cmd.Context(), args[0])
			if err != nil {
				return err
			}
			if passed, err := output.Write(cmd.OutOrStdout(), report); passed || err != nil {
				return err
			}
			return exitCodeError(doctor.ExitLacking)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&c.configFile, "config", "", "the board's `FILE` (default: the root's own config)")
	flags.StringVar(&c.pluginDir, "plugin-dir", "", "ask the plugins in this `DIR` (default: the root's, else those beside this program)")
	flags.StringVar(&c.target.Init, "init", "", "`systemd` or openrc (default: the one that the root has)")
	flags.StringArrayVar(&c.target.Persistent, "persistent", nil, "a `PATH` that the device mounts writable without fstab saying so")
	output.AddFlags(flags, &c.target)
	return cmd
}

func (c rootCheck) examine(ctx context.Context, root string) (_ doctor.Report, err error) {
	if c.target.Root, err = filepath.Abs(root); err != nil {
		return doctor.Report{}, err
	}
	if _, err := os.ReadDir(c.target.Root); err != nil {
		return doctor.Report{}, fmt.Errorf("%w; give the folder that the root is unpacked or mounted in", err)
	}
	if err := refuseSiteKeysIn(c.target.Root, filepath.Dir(config.BoardFile)); err != nil {
		return doctor.Report{}, err
	}
	dir, err := c.findPlugins()
	if err != nil {
		return doctor.Report{}, err
	}
	cfg, err := config.Load(config.Sources{Root: c.target.Root, File: c.configFile})
	if err != nil {
		return doctor.Report{}, err
	}
	described, err := catalog.Survey(ctx, c.target.Root, cfg, plugins.Options{Dir: dir, Log: hclog.NewNullLogger(), Workstation: true})
	if err != nil {
		return doctor.Report{}, err
	}
	return doctor.Examine(c.target, described)
}

func (c rootCheck) findPlugins() (string, error) {
	dirs := []string{c.pluginDir}
	if c.pluginDir == "" {
		self, err := os.Executable()
		if err != nil {
			return "", err
		}
		dirs = []string{filepath.Join(c.target.Root, catalog.PluginDir), filepath.Join(filepath.Dir(self), "plugins")}
	}
	var failures error
	for _, dir := range dirs {
		_, err := os.Stat(dir)
		if err == nil {
			return filepath.Abs(dir)
		}
		failures = errors.Join(failures, err)
	}
	return "", fmt.Errorf("no plugins to ask; name their folder with --plugin-dir: %w", failures)
}

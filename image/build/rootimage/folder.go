package rootimage

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/operator/doctor"
	"keelson.dev/keelson/host/plugins"
	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/image/build/sitekeys"
	"keelson.dev/keelson/image/internal/tree"
)

// FolderCheck says how to check a root that is unpacked or mounted.
type FolderCheck struct {
	Target doctor.Target
	// ConfigFile is the board's. Empty means the root's own.
	ConfigFile string
	// PluginDir has the plugins to ask. Empty means the root's, or else those beside this program.
	PluginDir string
}

// Run asks the plugins what they need, and reports what the root in a folder lacks.
func (c FolderCheck) Run(ctx context.Context, root string) (_ doctor.Report, err error) {
	if c.Target.Root, err = filepath.Abs(root); err != nil {
		return doctor.Report{}, err
	}
	if _, err := os.ReadDir(c.Target.Root); err != nil {
		return doctor.Report{}, fmt.Errorf("%w; give the folder that the root is unpacked or mounted in", err)
	}
	if err := refuseSiteKeysInFolder(c.Target.Root); err != nil {
		return doctor.Report{}, err
	}
	dir, err := c.findPlugins()
	if err != nil {
		return doctor.Report{}, err
	}
	cfg, err := config.Load(config.Sources{Root: c.Target.Root, File: c.ConfigFile})
	if err != nil {
		return doctor.Report{}, err
	}
	described, err := catalog.Survey(ctx, c.Target.Root, cfg, plugins.Options{
		Dir: dir, Log: hclog.NewNullLogger(), Workstation: true,
	})
	if err != nil {
		return doctor.Report{}, err
	}
	return doctor.Examine(c.Target, described)
}

func (c FolderCheck) findPlugins() (string, error) {
	dirs := []string{c.PluginDir}
	if c.PluginDir == "" {
		self, err := os.Executable()
		if err != nil {
			return "", err
		}
		dirs = []string{filepath.Join(c.Target.Root, catalog.PluginDir), filepath.Join(filepath.Dir(self), "plugins")}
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

func refuseSiteKeysInFolder(root string) error {
	dir := filepath.Dir(config.BoardFile)
	// A link would lead out of the root.
	if info, err := os.Lstat(filepath.Join(root, dir)); errors.Is(err, fs.ErrNotExist) || (err == nil && !info.IsDir()) {
		return nil
	}
	files := tree.Tree{}
	if err := files.Copy(dir, filepath.Join(root, dir)); err != nil {
		return err
	}
	return sitekeys.Refuse(files)
}

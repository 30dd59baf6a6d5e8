package build

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/build/lockfile"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/assetdir"
	"keelson.dev/keelson/sdk/private/textfile"
)

const dropInDir = "/etc/keelson/config.d"

// AddBoard adds the config, the drop-ins and assets beside it, and build.files. configFile may be empty.
func (b *Builder) AddBoard(configFile string) error {
	sources := map[string]string{}
	if configFile != "" {
		if info, err := os.Stat(configFile); err != nil {
			return fmt.Errorf("read the config: %w", err)
		} else if info.IsDir() {
			return fmt.Errorf("the config %s is a folder; give a TOML file", configFile)
		}
		sources = filesBeside(configFile)
		sources[config.BoardFile] = configFile
	}
	for _, files := range []map[string]string{sources, b.Settings.Files} {
		for _, dest := range slices.Sorted(maps.Keys(files)) {
			if err := b.AddFile(dest, files[dest]); err != nil {
				return err
			}
		}
	}
	return nil
}

// AddFile adds a file or a folder of this machine to the board's own files, over what is there.
func (b *Builder) AddFile(dest, source string) error {
	if err := b.Parts.Board.Copy(dest, source); err != nil {
		return fmt.Errorf("add %s: %w", dest, err)
	}
	return nil
}

// filesBeside returns the drop-ins and assets that go with a config, by their paths on the device.
func filesBeside(configFile string) map[string]string {
	sources := map[string]string{}
	// One by one, so that a link to a shared drop-in is followed and an editor's backup stays behind.
	dropIns := filepath.Join(filepath.Dir(configFile), path.Base(dropInDir))
	entries, _ := os.ReadDir(dropIns) // loading the config has reported any fault
	for _, entry := range entries {
		if wanted, _ := textfile.Wanted(entry.Name(), entries, ".toml"); wanted {
			sources[path.Join(dropInDir, entry.Name())] = filepath.Join(dropIns, entry.Name())
		}
	}
	// The assets contain keys, so they stay out under any other engine.
	assets := filepath.Join(filepath.Dir(configFile), board.AssetsDir)
	loaded, err := config.Load(config.Sources{File: configFile})
	if err == nil && loaded.Board.Cluster.Engine == assetdir.Engine && exists(assets) {
		sources[assetdir.ImageDir] = assets
	}
	return sources
}

// leaveOutAssets follows the survey, which has learnt their images. They are one cluster's keys,
// so an image has them only if build.files asks for that by name.
func (b *Builder) leaveOutAssets() {
	for dest := range b.Settings.Files {
		if path.Clean(dest) == assetdir.ImageDir {
			return
		}
	}
	if len(b.Parts.Board.Below(assetdir.ImageDir)) > 0 {
		b.Parts.Board.Delete(assetdir.ImageDir)
		b.cache.Note("leaving out the assets, which contain a cluster's keys; " +
			"put them in " + assetdir.DeviceDir + " on its device")
	}
}

// copyThroughLinks copies what the folder's links lead to, which the device would not have.
func copyThroughLinks(files tree.Tree, dest, dir string) error {
	if err := files.Copy(dest, dir); err != nil {
		return err
	}
	for name, node := range files.Below(dest) {
		if node.Mode.Type() == fs.ModeSymlink {
			if err := files.Copy(name, filepath.Join(dir, strings.TrimPrefix(name, dest))); err != nil {
				return err
			}
		}
	}
	return nil
}

// LoadConfig reads the config as the device will, with every drop-in that the board adds.
// If it returns [Findings], the image gets every plugin, and nothing that the config would choose.
func (b *Builder) LoadConfig() error {
	root := filepath.Join(b.Scratch, "config")
	files := tree.Merge(b.Parts.Board.Below(path.Dir(config.BoardFile)), b.Parts.Board.Below(config.DeviceDir))
	if err := files.WriteDir(root); err != nil {
		return findings(err)
	}
	loaded, err := config.Load(config.Sources{Root: root})
	if err != nil {
		return findings(b.inUsersTerms(err))
	}
	for _, name := range b.Settings.SparePlugins {
		keys := loaded.Plugins[name]
		keys.Enabled = true
		loaded.Plugins[name] = keys
	}
	b.Config = loaded
	return nil
}

// wants reports whether the image is to carry a plugin.
func (b *Builder) wants(plugin string) bool {
	return b.Config == nil || b.Config.Plugins[plugin].Enabled
}

func (b *Builder) addVendorPlugins(ctx context.Context) error {
	for _, name := range slices.Sorted(maps.Keys(b.Settings.Plugins)) {
		if !b.wants(name) {
			b.cache.Note(fmt.Sprintf("leaving out plugin %s, which no [plugins.%[1]s] table enables", name))
			continue
		}
		file := b.Settings.Plugins[name]
		if err := b.checkArch(file); err != nil {
			return fmt.Errorf("plugin %s: %w", name, err)
		}
		b.Parts.Board.Program(path.Join(catalog.PluginDir, name), file)
		if err := b.recordFile(ctx, lockfile.Input{Kind: lockfile.Plugin, Name: name}, file); err != nil {
			return err
		}
	}
	return nil
}

// addAddons leaves out the folder of a plugin that is off, which the manifests
// plugin would otherwise take for its own.
func (b *Builder) addAddons(context.Context) error {
	for name, dir := range b.Settings.Addons {
		if !b.wants(name) && b.isPluginsFolder(name) {
			continue
		}
		files := tree.Tree{}
		if err := copyThroughLinks(files, path.Join(sdk.ManifestsDir, name), dir); err != nil {
			return fmt.Errorf("add-on %s: %w", name, err)
		}
		b.Parts.Board = tree.Merge(files, b.Parts.Board)
	}
	return nil
}

func (b *Builder) checkArch(file string) error {
	program, err := osimage.Inspect(file)
	if err == nil && program.Arch != "" && program.Arch != b.Settings.Arch {
		return fmt.Errorf("%s is built for %s and the board is %s; give a build for %[3]s ({arch} in a path stands for it)",
			file, program.Arch, b.Settings.Arch)
	}
	return err
}

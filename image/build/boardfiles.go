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

// addBoard adds the config, the drop-ins beside it, build.files and then more.
func (b *builder) addBoard(configFile string, more []osimage.Addition) error {
	var additions []osimage.Addition
	if configFile != "" {
		if info, err := os.Stat(configFile); err != nil {
			return fmt.Errorf("read the config: %w", err)
		} else if info.IsDir() {
			return fmt.Errorf("the config %s is a folder; give a TOML file", configFile)
		}
		additions = append(additions, osimage.Addition{Source: configFile, Dest: config.BoardFile})
		additions = append(additions, dropInsBeside(configFile)...)
		additions = append(additions, assetsBeside(configFile)...)
	}
	for _, dest := range slices.Sorted(maps.Keys(b.settings.Files)) {
		additions = append(additions, osimage.Addition{Source: b.settings.Files[dest], Dest: dest})
	}
	for _, add := range append(additions, more...) {
		if err := b.parts.board.Copy(add.Dest, add.Source); err != nil {
			return fmt.Errorf("add %s: %w", add.Dest, err)
		}
	}
	return nil
}

// dropInsBeside takes them one by one, so that a link to a shared one is followed
// and an editor's backup stays behind.
func dropInsBeside(configFile string) (additions []osimage.Addition) {
	dir := filepath.Join(filepath.Dir(configFile), path.Base(dropInDir))
	entries, _ := os.ReadDir(dir) // loading the config has reported any fault
	for _, entry := range entries {
		if wanted, _ := textfile.Wanted(entry.Name(), entries, ".toml"); wanted {
			additions = append(additions, osimage.Addition{Source: filepath.Join(dir, entry.Name()), Dest: path.Join(dropInDir, entry.Name())})
		}
	}
	return additions
}

// assetsBeside leaves them out under any other engine, since they hold keys.
func assetsBeside(configFile string) []osimage.Addition {
	dir := filepath.Join(filepath.Dir(configFile), board.AssetsDir)
	if loaded, err := config.Load(config.Sources{File: configFile}); err != nil || loaded.Board.Cluster.Engine != assetdir.Engine || !exists(dir) {
		return nil
	}
	return []osimage.Addition{{Source: dir, Dest: assetdir.ImageDir}}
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

// loadConfig reads the config as the device will, with every drop-in that the board adds.
func (b *builder) loadConfig() error {
	root := filepath.Join(b.scratch, "config")
	if err := merge(b.parts.board.Below(path.Dir(config.BoardFile)), b.parts.board.Below(config.DeviceDir)).WriteDir(root); err != nil {
		return err
	}
	loaded, err := config.Load(config.Sources{Root: root})
	if err != nil {
		return b.inUsersTerms(err)
	}
	for _, name := range b.settings.SparePlugins {
		keys := loaded.Plugins[name]
		keys.Enabled = true
		loaded.Plugins[name] = keys
	}
	b.config = loaded
	return nil
}

// wants reports whether the image is to carry a plugin.
func (b *builder) wants(plugin string) bool {
	return b.config == nil || b.config.Plugins[plugin].Enabled
}

func (b *builder) addVendorPlugins(ctx context.Context) error {
	for _, name := range slices.Sorted(maps.Keys(b.settings.Plugins)) {
		if !b.wants(name) {
			b.cache.Note(fmt.Sprintf("leaving out plugin %s, which no [plugins.%[1]s] table enables", name))
			continue
		}
		file := b.settings.Plugins[name]
		if err := b.checkArch(file); err != nil {
			return fmt.Errorf("plugin %s: %w", name, err)
		}
		b.parts.board.Program(path.Join(catalog.PluginDir, name), file)
		if err := b.recordFile(ctx, lockfile.Input{Kind: lockfile.Plugin, Name: name}, file); err != nil {
			return err
		}
	}
	return nil
}

// addAddons leaves out the folder of a plugin that is off, which the manifests
// plugin would otherwise take for its own.
func (b *builder) addAddons(context.Context) error {
	for name, dir := range b.settings.Addons {
		if b.config != nil && !b.wants(name) {
			if _, hasTable := b.config.Plugins[name]; hasTable || b.settings.Plugins[name] != "" || slices.Contains(b.firstParty, name) {
				continue
			}
		}
		files := tree.Tree{}
		if err := copyThroughLinks(files, path.Join(sdk.ManifestsDir, name), dir); err != nil {
			return fmt.Errorf("add-on %s: %w", name, err)
		}
		b.parts.board = merge(files, b.parts.board)
	}
	return nil
}

func (b *builder) checkArch(file string) error {
	program, err := osimage.Inspect(file)
	if err == nil && program.Arch != "" && program.Arch != b.settings.Arch {
		return fmt.Errorf("%s is built for %s and the board is %s; give a build for %[3]s ({arch} in a path stands for it)", file, program.Arch, b.settings.Arch)
	}
	return err
}

package build

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/BurntSushi/toml"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/image/build/lockfile"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/internal/tree"
)

// distOf returns the folder that contains a plugin's program at its device path, as
// the scaffold's dist/ does. A whole system that has the plugin installed is none.
func distOf(name, program string) (dist string, found bool) {
	dist, found = strings.CutSuffix(filepath.Clean(program), path.Join(catalog.PluginDir, name))
	isSystem := exists(dist+"/etc/os-release") || exists(dist+"/usr/lib/os-release") || exists(dist+hostPath)
	return dist, found && dist != "" && !isSystem
}

// addPluginDists adds what comes with the vendors' programs: services, daemons, rules and images.
func (b *Builder) addPluginDists(ctx context.Context) error {
	all := tree.Tree{}
	for _, name := range slices.Sorted(maps.Keys(b.Settings.Plugins)) {
		dist, found := distOf(name, b.Settings.Plugins[name])
		if !found || !b.wants(name) {
			continue
		}
		files, err := b.readDist(dist)
		if err == nil {
			err = b.checkDist(ctx, files, tree.Merge(b.Parts.Keelson, all))
		}
		if err == nil {
			pinned := maps.Clone(files)
			pinned.Publish() // so that the pin does not depend on a umask
			err = b.recordTree(ctx, lockfile.Input{Kind: lockfile.Borrowed, Name: "plugins." + name}, pinned)
		}
		if err != nil {
			return fmt.Errorf("build.plugins.%s: %w", name, err)
		}
		maps.Copy(all, files)
	}
	b.Parts.Board = tree.Merge(all, b.Parts.Board)
	return nil
}

// readDist leaves the config to the board, and has the images gathered like any others.
func (b *Builder) readDist(dist string) (tree.Tree, error) {
	files, err := b.readSystemFolders(dist)
	if err != nil {
		return nil, err
	}
	for _, name := range files.Paths() {
		delete(files, path.Dir(name)) // a folder is implied, and may be a link in the root
	}
	if len(files.Below(osimage.ArchiveDir)) > 0 {
		b.Settings.Images.Archives = append(slices.Clip(b.Settings.Images.Archives), dist+osimage.ArchiveDir)
	}
	configDir := path.Dir(config.BoardFile)
	for _, file := range tree.Merge(files.Below(configDir), files.Below(config.DeviceDir)) {
		// The scaffold's has one key, the table that enables the plugin.
		if meta, err := toml.DecodeFile(file.Source, &struct{}{}); err == nil && len(meta.Keys()) > 1 {
			b.cache.Note(fmt.Sprintf("leaving out %s: copy its settings to the board's config", file.Source))
		}
	}
	unwanted := append(foreignInitDirs(b.init()), catalog.PluginDir, osimage.ArchiveDir, configDir, config.DeviceDir)
	for _, dir := range unwanted {
		files.Delete(dir)
	}
	return files, nil
}

// readSystemFolders passes over the rest, since dist may be the board's own folder, with its keys.
func (b *Builder) readSystemFolders(dist string) (tree.Tree, error) {
	entries, err := os.ReadDir(dist)
	if err != nil {
		return nil, err
	}
	files, folders := tree.Tree{}, []string{"etc", "lib", "opt", "usr", "var"}
	var others []string
	for _, entry := range entries {
		if !slices.Contains(folders, entry.Name()) {
			others = append(others, entry.Name())
		} else if err := files.Copy("/"+entry.Name(), filepath.Join(dist, entry.Name())); err != nil {
			return nil, err
		}
	}
	if len(others) > 0 {
		b.cache.Note(fmt.Sprintf("leaving out %q of %s: a plugin's files are those in %q", others, dist, folders))
	}
	return files, nil
}

func (b *Builder) checkDist(ctx context.Context, files, others tree.Tree) error {
	for _, name := range files.Paths() {
		file := files[name]
		if other, taken := others[name]; taken {
			ours, err := tree.Tree{name: file}.Digest(ctx, b.cache)
			if err != nil {
				return err
			}
			if theirs, err := (tree.Tree{name: other}).Digest(ctx, b.cache); err != nil {
				return err
			} else if ours != theirs {
				return fmt.Errorf("%s is also a file of Keelson or of another plugin, and differs; rename it", name)
			}
		}
		if file.Source == "" || file.Mode&0o111 == 0 {
			continue
		}
		// Firmware for a card may be an ELF file for yet another processor.
		if program, _ := osimage.Inspect(file.Source); program.Arch == "amd64" || program.Arch == "arm64" {
			if err := b.checkArch(file.Source); err != nil {
				return err
			}
		}
	}
	return nil
}

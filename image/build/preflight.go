package build

import (
	"cmp"
	"context"
	"maps"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/image/build/preflight"
	"keelson.dev/keelson/image/build/programs"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/tomlfile"
)

const manifestsPlugin = "manifests"

// preflight takes every component, whatever its roles: a site's drop-in may give the board any.
func (b *Builder) preflight(ctx context.Context, root string, snapshot *catalog.Snapshot) error {
	board := preflight.Board{Config: b.Config, Root: root, Program: b.workstationProgram}
	for _, version := range b.olderVersions() {
		program := func(ctx context.Context, name string) (string, error) {
			return b.olderWorkstationProgram(ctx, version, name)
		}
		board.Older = append(board.Older, preflight.OlderVersion{Version: version, Program: program})
	}
	for _, plugin := range slices.Sorted(maps.Keys(snapshot.Plugins)) {
		for _, c := range snapshot.Plugins[plugin].Components {
			addon := preflight.Addon{
				Provides: c.Provides, Objects: c.Objects, Contributions: c.Contributions,
				Key: []string{"plugins", plugin}, Draft: c.Render != nil && !slices.Contains(b.firstParty, plugin),
			}
			folder := plugin
			if plugin == manifestsPlugin {
				folder = b.folderOf(c.Name)
				addon.Key = []string{"build", "addons", folder}
			}
			addon.Types = valueTypes(filepath.Join(root, sdk.ManifestsDir, folder))
			if _, isChart := b.Settings.Charts[folder]; isChart {
				addon.Key = []string{"build", "charts", folder}
			} else if _, isKustomization := b.Settings.Kustomizations[folder]; isKustomization {
				addon.Key = []string{"build", "kustomizations", folder}
			} else if dir := path.Join(sdk.ManifestsDir, folder); len(b.Parts.Board.Below(dir)) > 0 {
				addon.Dir = dir
			}
			board.Addons = append(board.Addons, addon)
		}
	}
	return preflight.Check(ctx, b.cache, board)
}

// valueTypes reads a folder's component.toml, whose faults the manifests plugin has reported.
func valueTypes(dir string) map[string]string {
	types := map[string]string{}
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		if !strings.EqualFold(entry.Name(), "component.toml") {
			continue
		}
		data, _ := os.ReadFile(filepath.Join(dir, entry.Name()))
		if file, err := tomlfile.Parse(entry.Name(), data); err == nil {
			values := sdk.Object(file.Table).Object("values")
			for name := range values {
				types[name] = values.String(name, "type")
			}
		}
	}
	return types
}

// folderOf returns the folder of a component, which is named after it or, as a stage, FOLDER-pre-1.
func (b *Builder) folderOf(component string) string {
	files := tree.Merge(b.Parts.Manifests, b.Parts.Board)
	for name := component; ; name = name[:strings.LastIndex(name, "-")] {
		if len(files.Below(path.Join(sdk.ManifestsDir, name))) > 0 || !strings.Contains(name, "-") {
			return name
		}
	}
}

// workstationProgram returns a program of the board's Kubernetes that runs on this machine.
func (b *Builder) workstationProgram(ctx context.Context, name string) (string, error) {
	options := ProgramOptions(b.Settings)
	if options.Arch != runtime.GOARCH || !exists(filepath.Join(options.Dir, name)) {
		options.Arch, options.Dir = runtime.GOARCH, ""
	}
	if b.Config.Board.Cluster.Engine == k3s {
		version, _, _ := strings.Cut(b.Settings.K3s.Version, "+")
		options.Kubernetes = cmp.Or(version, options.Kubernetes)
	}
	return programs.Get(ctx, b.cache, options, name)
}

// olderWorkstationProgram is the same for an older version, whose folder need contain only what the image carries.
func (b *Builder) olderWorkstationProgram(ctx context.Context, version, name string) (string, error) {
	options := b.olderOptions(version, runtime.GOARCH)
	if !exists(filepath.Join(options.Dir, name)) {
		options.Dir = ""
	}
	paths, err := b.getOlder(ctx, options, name)
	return paths[name], err
}

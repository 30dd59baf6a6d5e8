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
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/tomlfile"
)

const manifestsPlugin = "manifests"

// Validate checks a board as [Image] does, but gathers no images and ignores the lock file.
func Validate(ctx context.Context, c *cache.Cache, opts Options) error {
	b, _, err := start(c, opts)
	if err != nil {
		return err
	}
	defer b.close()
	if err := b.addBoard(opts.Config, nil); err != nil {
		return err
	}
	if _, err = b.describe(ctx, opts.Keelson); err != nil {
		return err
	}
	return b.validateDropIns(ctx, opts.DropIns)
}

// preflight takes every component, whatever its roles: a site's drop-in may give the board any.
func (b *builder) preflight(ctx context.Context, root string, snapshot *catalog.Snapshot) error {
	board := preflight.Board{Config: b.config, Root: root, Program: b.workstationProgram}
	steps, err := b.steps()
	if err != nil {
		return err
	}
	for _, version := range steps[:max(len(steps)-1, 0)] {
		program := func(ctx context.Context, name string) (string, error) {
			return b.workstationStepProgram(ctx, version, name)
		}
		board.Steps = append(board.Steps, preflight.Step{Version: version, Program: program})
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
			if _, isChart := b.settings.Charts[folder]; isChart {
				addon.Key = []string{"build", "charts", folder}
			} else if dir := path.Join(sdk.ManifestsDir, folder); len(b.parts.board.Below(dir)) > 0 {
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
func (b *builder) folderOf(component string) string {
	files := merge(b.parts.manifests, b.parts.board)
	for name := component; ; name = name[:strings.LastIndex(name, "-")] {
		if len(files.Below(path.Join(sdk.ManifestsDir, name))) > 0 || !strings.Contains(name, "-") {
			return name
		}
	}
}

// workstationProgram returns a program of the board's Kubernetes that runs on this machine.
func (b *builder) workstationProgram(ctx context.Context, name string) (string, error) {
	options := b.programOptions()
	if options.Arch != runtime.GOARCH || !exists(filepath.Join(options.Dir, name)) {
		options.Arch, options.Dir = runtime.GOARCH, ""
	}
	if b.config.Board.Cluster.Engine == k3s {
		version, _, _ := strings.Cut(b.settings.K3s.Version, "+")
		options.Kubernetes = cmp.Or(version, options.Kubernetes)
	}
	store, err := programs.NewStore(b.cache, options)
	if err != nil {
		return "", err
	}
	paths, err := store.Get(ctx, name)
	return paths[name], err
}

// workstationStepProgram is the like for a step, whose folder need hold only what the image carries.
func (b *builder) workstationStepProgram(ctx context.Context, version, name string) (string, error) {
	options := b.stepOptions(version, runtime.GOARCH)
	if !exists(filepath.Join(options.Dir, name)) {
		options.Dir = ""
	}
	paths, err := b.olderPrograms(ctx, options, name)
	return paths[name], err
}

package build

import (
	"context"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"keelson.dev/keelson/image/board"
	"keelson.dev/keelson/image/charts"
	"keelson.dev/keelson/image/lockfile"
	"keelson.dev/keelson/image/programs"
	"keelson.dev/keelson/sdk"
)

// addCharts renders each chart into a folder of manifests.
func (b *builder) addCharts(ctx context.Context) error {
	if len(b.settings.Charts) == 0 {
		return nil
	}
	store, err := programs.NewStore(b.cache, programs.Options{})
	if err != nil {
		return err
	}
	paths, err := store.Get(ctx, programs.Helm)
	if err != nil {
		return err
	}
	dir := filepath.Join(b.scratch, "charts")
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(b.settings.Charts)) {
		if err := b.render(ctx, paths[programs.Helm], name, b.settings.Charts[name], dir); err != nil {
			return fmt.Errorf("build.charts.%s: %w", name, err)
		}
	}
	defer b.parts.manifests.Publish()
	return b.parts.manifests.Copy(sdk.ManifestsDir, dir)
}

func (b *builder) render(ctx context.Context, helm, name string, chart board.Chart, dir string) error {
	if err := b.recordFile(ctx, lockfile.Input{Kind: lockfile.Chart, Name: name}, chart.Chart); err != nil {
		return err
	}
	return charts.Render(ctx, charts.Options{
		Helm: helm, Chart: chart.Chart, Name: name, Namespace: chart.Namespace, Values: chart.Values,
		Kubernetes: b.kubernetes(), APIVersions: chart.APIVersions, Component: chart.Component, Note: b.cache.Note,
	}, dir)
}

package build

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/build/charts"
	"keelson.dev/keelson/image/build/lockfile"
	"keelson.dev/keelson/image/build/programs"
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
	defer b.parts.manifests.Publish()
	for _, name := range slices.Sorted(maps.Keys(b.settings.Charts)) {
		if err := b.render(ctx, paths[programs.Helm], name, b.settings.Charts[name]); err != nil {
			return fmt.Errorf("build.charts.%s: %w", name, err)
		}
	}
	return nil
}

func (b *builder) render(ctx context.Context, helm, name string, chart board.Chart) error {
	if err := b.recordFile(ctx, lockfile.Input{Kind: lockfile.Chart, Name: name}, chart.Chart); err != nil {
		return err
	}
	dir, err := charts.RenderOnce(ctx, b.cache, charts.Options{
		Helm: helm, Chart: chart.Chart, Name: name, Namespace: chart.Namespace, Values: chart.Values,
		Kubernetes: b.kubernetes(), APIVersions: chart.APIVersions, Component: chart.Component, Note: b.cache.Note,
	})
	if err != nil {
		return err
	}
	return b.parts.manifests.Copy(path.Join(sdk.ManifestsDir, name), dir)
}

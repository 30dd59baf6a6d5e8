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
func (b *Builder) addCharts(ctx context.Context) error {
	if len(b.Settings.Charts) == 0 {
		return nil
	}
	helm, err := programs.Get(ctx, b.cache, programs.Options{}, programs.Helm)
	if err != nil {
		return err
	}
	defer b.Parts.Manifests.Publish()
	for _, name := range slices.Sorted(maps.Keys(b.Settings.Charts)) {
		if err := b.render(ctx, helm, name, b.Settings.Charts[name]); err != nil {
			return fmt.Errorf("build.charts.%s: %w", name, err)
		}
	}
	return nil
}

func (b *Builder) render(ctx context.Context, helm, name string, chart board.Chart) error {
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
	return b.Parts.Manifests.Copy(path.Join(sdk.ManifestsDir, name), dir)
}

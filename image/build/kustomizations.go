package build

import (
	"context"
	"fmt"
	"maps"
	"net/url"
	"os"
	"path"
	"slices"

	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/build/kustomize"
	"keelson.dev/keelson/image/build/lockfile"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/sdk"
)

// addKustomizations renders each kustomization into a folder of manifests.
func (b *Builder) addKustomizations(ctx context.Context) error {
	for _, name := range slices.Sorted(maps.Keys(b.Settings.Kustomizations)) {
		if err := b.addKustomization(ctx, name, b.Settings.Kustomizations[name]); err != nil {
			return fmt.Errorf("build.kustomizations.%s: %w", name, err)
		}
	}
	return nil
}

func (b *Builder) addKustomization(ctx context.Context, name string, k board.Kustomization) error {
	rendered, err := kustomize.Render(k.Path)
	if err != nil {
		return err
	}
	dir := path.Join(sdk.ManifestsDir, name)
	b.Parts.Manifests.Text(dir+"/rendered.yaml", string(rendered.Manifest))
	if k.Component != "" {
		component, err := os.ReadFile(k.Component)
		if err != nil {
			return err
		}
		b.Parts.Manifests.Text(dir+"/component.toml", string(component))
	}
	inputs := tree.Tree{}
	for relative, source := range rendered.Inputs {
		if err := inputs.Copy("/"+url.PathEscape(relative), source); err != nil { // a base's path begins with ".."
			return err
		}
	}
	hidePrivate(inputs)
	inputs.Publish()
	return b.recordTree(ctx, lockfile.Input{Kind: lockfile.Kustomization, Name: name}, inputs)
}

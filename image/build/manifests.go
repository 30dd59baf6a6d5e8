package build

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"keelson.dev/keelson/image/build/lockfile"
	"keelson.dev/keelson/image/build/upstream"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

// chooseManifests picks upstream's release for each enabled plugin that the board brings no manifests for.
// It leaves out a plugin that asks for a version that is not pinned, and names it in the error.
func (b *Builder) chooseManifests(pinned upstream.Lock) (chosen upstream.Lock, mistakes error) {
	own := tree.Merge(b.Parts.Board, b.Parts.Manifests)
	for _, name := range pinned.Names() {
		if b.Config == nil || !b.wants(name) || len(own.Below(path.Join(sdk.ManifestsDir, name))) > 0 {
			continue
		}
		if release, err := b.releaseInUse(pinned, name); err != nil {
			mistakes = errors.Join(mistakes, err)
		} else {
			chosen.Releases = append(chosen.Releases, release)
		}
	}
	return chosen, mistakes
}

func (b *Builder) addManifests(ctx context.Context, chosen upstream.Lock) error {
	if len(chosen.Releases) == 0 {
		return nil
	}
	for _, release := range chosen.Releases {
		for _, file := range release.Files {
			name := release.Name + "/" + path.Base(file.URL)
			b.record(lockfile.Input{Kind: lockfile.Manifest, Name: name, Version: release.Version, URL: file.URL}, file.SHA256)
		}
	}
	dir, err := upstream.Store{Lock: chosen, Cache: b.cache, Source: upstream.Download}.Folder(ctx, chosen.Names()...)
	if err != nil {
		return err
	}
	defer b.Parts.Manifests.Publish()
	return b.Parts.Manifests.Copy(sdk.ManifestsDir, dir)
}

// releaseInUse follows the add-on plugins: the table's version, or else the newest.
func (b *Builder) releaseInUse(pinned upstream.Lock, name string) (upstream.Release, error) {
	versionOf := func(r upstream.Release) addon.Version {
		version, _ := addon.ParseVersion(r.Version) // a test checks the pins
		return version
	}
	releases := slices.DeleteFunc(slices.Clone(pinned.Releases), func(r upstream.Release) bool { return r.Name != name })
	slices.SortFunc(releases, func(x, y upstream.Release) int { return versionOf(x).Compare(versionOf(y)) })
	var table struct{ Version addon.Version }
	text, err := b.Config.Table(name, nil)
	if err != nil || json.Unmarshal(text, &table) != nil || table.Version.IsZero() {
		return releases[len(releases)-1], nil // the plugin reports a version that cannot be read
	}
	var known []string
	for _, release := range releases {
		if versionOf(release) == table.Version {
			return release, nil
		}
		known = append(known, release.Version)
	}
	message := fmt.Sprintf("choose one of %s, or bring the manifests of %s with build.addons",
		strings.Join(known, ", "), table.Version)
	problems := sdk.Problems{{Path: []string{"version"}, Message: message}}
	return upstream.Release{}, b.inUsersTerms(b.Config.Locate([]string{"plugins", name}, problems))
}

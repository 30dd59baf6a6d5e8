package build

import (
	"context"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"keelson.dev/keelson/image/build/lockfile"
	"keelson.dev/keelson/image/build/upstream"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

// addManifests adds upstream's files for each enabled plugin that the board
// brings none for, in the one version that it uses.
func (b *builder) addManifests(ctx context.Context) error {
	pinned, err := upstream.Pinned()
	if err != nil || b.config == nil {
		return err
	}
	var chosen upstream.Lock
	for _, name := range pinned.Names() {
		if !b.wants(name) || len(merge(b.parts.board, b.parts.manifests).Below(path.Join(sdk.ManifestsDir, name))) > 0 {
			continue
		}
		release, err := b.releaseInUse(pinned, name)
		if err == nil {
			chosen.Releases = append(chosen.Releases, release)
		} else if err := b.tolerate(err); err != nil {
			return err
		}
	}
	if len(chosen.Releases) == 0 {
		return nil
	}
	for _, release := range chosen.Releases {
		for _, file := range release.Files {
			b.record(lockfile.Input{Kind: lockfile.Manifest, Name: release.Name + "/" + path.Base(file.URL), Version: release.Version, URL: file.URL}, file.SHA256)
		}
	}
	dir, err := upstream.Store{Lock: chosen, Cache: b.cache, Source: upstream.Download}.Folder(ctx, chosen.Names()...)
	if err != nil {
		return err
	}
	defer b.parts.manifests.Publish()
	return b.parts.manifests.Copy(sdk.ManifestsDir, dir)
}

// releaseInUse follows the add-on plugins: the table's version, or else the newest.
func (b *builder) releaseInUse(pinned upstream.Lock, name string) (upstream.Release, error) {
	versionOf := func(r upstream.Release) addon.Version {
		version, _ := addon.ParseVersion(r.Version) // a test checks the pins
		return version
	}
	releases := slices.DeleteFunc(slices.Clone(pinned.Releases), func(r upstream.Release) bool { return r.Name != name })
	slices.SortFunc(releases, func(x, y upstream.Release) int { return versionOf(x).Compare(versionOf(y)) })
	var table struct{ Version addon.Version }
	if text, err := b.config.Table(name, nil); err != nil || json.Unmarshal(text, &table) != nil || table.Version.IsZero() {
		return releases[len(releases)-1], nil // the plugin reports a version that cannot be read
	}
	var known []string
	for _, release := range releases {
		if versionOf(release) == table.Version {
			return release, nil
		}
		known = append(known, release.Version)
	}
	message := fmt.Sprintf("choose one of %s, or bring the manifests of %s with build.addons", strings.Join(known, ", "), table.Version)
	return upstream.Release{}, b.inUsersTerms(b.config.Locate([]string{"plugins", name}, sdk.Problems{{Path: []string{"version"}, Message: message}}))
}

// Package addon is what plugins that drive upstream manifests share.
//
// The image carries upstream's files, under upstream's names, in
// /usr/share/keelson/manifests/PLUGIN/VERSION. A plugin embeds [Config] in its
// table, opens the [Release], reads its files, makes its own changes and has
// [Release.Finish] make the board's:
//
//	release, err := config.Open(setup, "example")
//	…
//	objects, err := release.Read("example.yaml")
//	…
//	objects, err = release.Finish(objects)
//	if err != nil {
//		return addon.Failed(err, component)
//	}
package addon

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/textfile"
)

// Config holds the keys that every add-on's table has. Embed it.
type Config struct {
	Version Version `toml:"version" doc:"The release to run; by default the newest that the image carries."`
	manifest.Overrides
}

// Release is one version of an add-on, as the image carries it.
type Release struct {
	// Name is the plugin's.
	Name    string
	Version Version
	// SkipsMinors says that upstream allows an upgrade from any older release.
	SkipsMinors bool

	setup     *sdk.Setup
	overrides manifest.Overrides
}

// Open finds the configured release of a plugin's add-on. Hand an error to [Failed].
func (c Config) Open(setup *sdk.Setup, plugin string) (*Release, error) {
	dir := path.Join(sdk.ManifestsDir, plugin)
	carried, err := carriedVersions(setup, dir)
	switch {
	case err != nil:
		return nil, err
	case len(carried) == 0:
		return nil, fmt.Errorf("the image has no manifests for %s: put upstream's files in %s/VERSION, as keelson-image does", plugin, dir)
	case c.Version.IsZero():
		c.Version = slices.MaxFunc(carried, Version.Compare)
	case !slices.Contains(carried, c.Version):
		return nil, fmt.Errorf("the image has no %s/%s: add upstream's files there, or set version to one of %s", dir, c.Version, join(carried))
	}
	return &Release{Name: plugin, Version: c.Version, setup: setup, overrides: c.Overrides}, nil
}

func carriedVersions(setup *sdk.Setup, dir string) ([]Version, error) {
	setup.Watch(dir)
	entries, err := os.ReadDir(setup.Path(dir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, textfile.Named(dir, err)
	}
	var versions []Version
	for _, entry := range entries {
		if version, err := ParseVersion(entry.Name()); err == nil && version.String() == entry.Name() {
			versions = append(versions, version)
		}
	}
	slices.SortFunc(versions, Version.Compare)
	return versions, nil
}

func join(versions []Version) string {
	texts := make([]string, len(versions))
	for i, version := range versions {
		texts[i] = version.String()
	}
	return strings.Join(texts, ", ")
}

// Dir is the device path of the release's files.
func (r *Release) Dir() string { return path.Join(sdk.ManifestsDir, r.Name, r.Version.String()) }

// Text returns one of the release's files. Call it while describing.
func (r *Release) Text(file string) ([]byte, error) {
	r.setup.Watch(r.Dir())
	return textfile.Read(os.DirFS(r.setup.Path(r.Dir())), file, path.Join(r.Dir(), file), manifest.MaxFileSize)
}

// Read returns the objects of some of the release's files. Call it while describing.
func (r *Release) Read(files ...string) ([]sdk.Object, error) {
	var all []sdk.Object
	for _, file := range files {
		name := path.Join(r.Dir(), file)
		text, err := r.Text(file)
		if err != nil {
			return nil, err
		}
		objects, err := manifest.Parse(name, text)
		if err != nil {
			return nil, err
		}
		if len(objects) == 0 {
			return nil, fmt.Errorf("%s: the file holds no object; restore upstream's", name)
		}
		all = append(all, objects...)
	}
	return all, nil
}

// Failed is what a plugin returns when it cannot describe its add-on. Mistakes
// in the table stay [sdk.Problems]. Anything else, such as absent manifests,
// makes the components invalid: they keep their place in the graph, and nothing
// of them is applied or pruned.
func Failed(err error, components ...sdk.Component) ([]sdk.Component, error) {
	if problems, ok := errors.AsType[sdk.Problems](err); ok {
		return nil, problems
	}
	for i := range components {
		components[i].Invalid = err.Error()
	}
	return components, nil
}

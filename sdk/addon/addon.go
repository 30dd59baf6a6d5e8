// Package addon is for plugins that install an add-on from upstream's own manifests.
//
// The image carries upstream's files, under upstream's names, in /usr/share/keelson/manifests/PLUGIN/VERSION.
// A plugin embeds [Config] in its config struct. If the add-on is one workload, [Recipe] does the rest.
// Otherwise the plugin loads the [Release], makes its own changes, and has [Release.Finish] make the board's:
//
//	release, objects, err := config.Load(setup, "example", []string{"example.yaml"})
//	if err != nil {
//		return addon.Failed(err, component)
//	}
//	…
//	component.Objects, err = release.Finish(objects)
//
// [Release.Gate] refuses an unsafe upgrade, [Site] places pods, [Deployed] checks an operator's resource,
// and [Uninstall] removes the add-on. The plugin in plugins/cdi is a short example of them all.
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

// Config has the keys that every add-on's config table has. Embed it in the plugin's config struct.
type Config struct {
	// Version is zero for the newest release that the image carries.
	Version Version `toml:"version" doc:"The release of the add-on to run, such as \"1.2.3\". By default, the newest that the OS image carries."`
	// Overrides are the keys patches and replace_images.
	manifest.Overrides
}

// Release is one version of an add-on, as the image carries it. Get one from [Config.Open] or [Config.Load].
type Release struct {
	// Name is the plugin's name.
	Name string
	// Version is the one that the config selects.
	Version Version
	// SkipsMinors says that upstream allows an upgrade from any older release.
	SkipsMinors bool

	setup     *sdk.Setup
	overrides manifest.Overrides
}

// Open finds the configured release of a plugin's add-on. Pass an error to [Failed].
func (c Config) Open(setup *sdk.Setup, plugin string) (*Release, error) {
	dir := path.Join(sdk.ManifestsDir, plugin)
	carried, err := carriedVersions(setup, dir)
	switch {
	case err != nil:
		return nil, err
	case len(carried) == 0:
		return nil, fmt.Errorf("the image has no manifests for %s: put upstream's files in %s/VERSION, as keelson-image does",
			plugin, dir)
	case c.Version.IsZero():
		c.Version = slices.MaxFunc(carried, Version.Compare)
	case !slices.Contains(carried, c.Version):
		return nil, fmt.Errorf("the image has no %s/%s: add upstream's files there, or set version to one of %s",
			dir, c.Version, join(carried))
	}
	return &Release{Name: plugin, Version: c.Version, setup: setup, overrides: c.Overrides}, nil
}

// Load is [Config.Open], [Release.Read] and [Release.Expect] in one call. Pass an error to [Failed].
func (c Config) Load(setup *sdk.Setup, plugin string, files []string, want ...sdk.Ref) (*Release, []sdk.Object, error) {
	release, err := c.Open(setup, plugin)
	if err != nil {
		return nil, nil, err
	}
	objects, err := release.Read(files...)
	if err != nil {
		return nil, nil, err
	}
	return release, objects, release.Expect(objects, want...)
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

// dir is the device path of the release's files.
func (r *Release) dir() string { return path.Join(sdk.ManifestsDir, r.Name, r.Version.String()) }

// Read returns the objects of some of the release's files. Call it while describing.
func (r *Release) Read(files ...string) ([]sdk.Object, error) {
	r.setup.Watch(r.dir())
	folder := os.DirFS(r.setup.Path(r.dir()))
	var all []sdk.Object
	for _, file := range files {
		name := path.Join(r.dir(), file)
		text, err := textfile.Read(folder, file, name, manifest.MaxFileSize)
		if err != nil {
			return nil, err
		}
		objects, err := manifest.Parse(name, text)
		if err != nil {
			return nil, err
		}
		if len(objects) == 0 {
			return nil, fmt.Errorf("%s: the file contains no object; restore upstream's file", name)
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

package manifests

import (
	"cmp"
	"fmt"
	"os"
	"path"
	"runtime"
	"slices"

	"keelson.dev/keelson/plugins/manifests/internal/appstore"
	"keelson.dev/keelson/plugins/manifests/internal/history"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/appbundle"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// read describes the version of an app that is to run.
func (a *apps) read(name string) (read reading) {
	var found app
	if slices.Contains(a.inImage, name) {
		read = readFolder(a.setup, name, a.config, nil)
		found.imageSpec = read.spec
		found.image, found.imageManifest = a.identify(name, read)
		if found.image == nil && len(a.config.Values[name])+len(a.config.Secrets[name]) > 0 {
			// A site's mistake must not hide the version, or an older bundle would take its place.
			found.image, found.imageManifest = a.identify(name, readFolder(a.setup, name, config{}, nil))
		}
	}
	record := a.local.Apps[name]
	found.running = record.Choose(found.image)
	switch {
	case found.running == nil && !record.Removed:
		return read // it has no manifests, or broken ones, or a release has dropped it
	case found.running == nil:
		read = reading{}
	case !found.running.Is(found.image):
		read = a.readStored(name, found.running, found.imageSpec)
	}
	for i := range read.stages {
		c := &read.stages[i].component
		c.Provides = append(slices.Clip(c.Provides), rolloutOf(found.running.ID()))
		c.Apply = a.gated(name, found, c.Apply)
		for _, object := range c.Objects {
			if ref := object.Ref(); ref.APIVersion == "apps/v1" && ref.Kind == "StatefulSet" {
				found.statefulSets = append(found.statefulSets, ref)
			}
		}
	}
	found.settle = read.spec.Settle
	if found.running == nil || found.running.Is(record.Ready) {
		// Until then, the cluster may still run the version that has those stages, or go back to it.
		found.leftovers = record.Leftovers(found.running)
	}
	a.byName[name] = found
	return read
}

// identify returns the version that a folder of the OS image is, or nil if it is not one that could run.
func (a *apps) identify(name string, read reading) (*history.Version, appbundle.Manifest) {
	var names []string
	for _, c := range read.components() {
		if c.Invalid != "" || c.Scope != sdk.ClusterScope {
			return nil, appbundle.Manifest{}
		}
		for _, reference := range c.Images {
			names = append(names, appbundle.FullName(reference))
		}
	}
	m := appbundle.Manifest{Name: name, Version: read.spec.Version, Arch: runtime.GOARCH}
	if len(names) > 0 {
		// An image that is not there, as one from another archive, stays as the manifests name it.
		m.Images, _ = appbundle.ReadLayout(a.setup.Path(appstore.OSLayout), names)
	}
	var filesErr error
	m.Files, filesErr = appbundle.ReadFolder(os.DirFS(a.setup.Path(path.Join(sdk.ManifestsDir, name))))
	text, err := m.Encode()
	if cmp.Or(filesErr, err) != nil {
		return nil, m
	}
	version := &history.Version{Manifest: appbundle.Identify(text), Number: m.Version, Arch: m.Arch}
	read.complete(version)
	return version, m
}

// complete adds to a version what only its folder says.
func (r reading) complete(v *history.Version) {
	v.Irreversible, v.Roles = !r.spec.Rollback, r.spec.Roles
	for _, stage := range r.stages {
		v.Components = append(v.Components, stage.component.Name)
	}
}

// readStored describes a version from the node's store.
func (a *apps) readStored(name string, v *history.Version, inImage spec) reading {
	m, err := a.store.Manifest(v.Manifest)
	read := readFolder(a.setup, name, a.config, &storedVersion{Version: v, images: m.Images, inImage: inImage})
	whole := err == nil && a.store.HasFolder(v.ID(), m)
	if !whole {
		a.setup.Watch(appstore.FoldersDir)
		a.setup.Watch(appstore.BlobPath(v.Manifest))
	}
	for i := range read.stages {
		c := &read.stages[i].component
		c.Provides = append(slices.Clip(c.Provides), wellknown.UpgradesAlone)
		if !whole { // half a folder would prune the other half
			c.Invalid = fmt.Sprintf("this node has lost files of %s %s; install its bundle again", name, v)
		}
		if v.Arch != runtime.GOARCH {
			c.NotApplicable = fmt.Sprintf("version %s is for %s", v, v.Arch)
		}
	}
	return read
}

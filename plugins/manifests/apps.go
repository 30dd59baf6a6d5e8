package manifests

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"os"
	"path"
	"runtime"
	"slices"
	"time"

	"keelson.dev/keelson/plugins/internal/sitefiles"
	"keelson.dev/keelson/plugins/manifests/internal/appstore"
	"keelson.dev/keelson/plugins/manifests/internal/history"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/appbundle"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// The plugin's own components.
const (
	versionsName  = "app-versions"
	filesName     = "app-store"
	installerName = "app-installer"
	sharingName   = "app-sharing"
	sharingPort   = 6441
)

// apps is one description of the node's apps, which are the folders with manifests and the installed bundles.
// It does not change once the description is made.
type apps struct {
	setup    *sdk.Setup
	config   config
	store    appstore.Store
	exchange *sitefiles.Exchange
	keys     appbundle.Keys
	// keysErr keeps bundles from being installed, and stops nothing else.
	keysErr error
	// local is the node's copy of the records, on which the description is based.
	local records
	// inImage names the OS image's folders.
	inImage []string
	byName  map[string]app
}

// app is one of them.
type app struct {
	// image is the version in the OS image, and running the one that is described. Either may be nil.
	image, running *history.Version
	// imageManifest and imageSpec belong to image.
	imageManifest appbundle.Manifest
	imageSpec     spec
	// settle and statefulSets belong to running.
	settle       time.Duration
	statefulSets []sdk.Ref
	// leftovers names the components of other versions, which are described without objects so that those are pruned.
	leftovers []string
	// neededBy names a component that cannot do without it, if there is one.
	neededBy string
}

func newApps(setup *sdk.Setup, c config, inImage []string, exchange *sitefiles.Exchange) *apps {
	setup.Watch(localFile)
	a := &apps{
		setup: setup, config: c, store: appstore.Store{Root: setup.Root}, exchange: exchange,
		local: readLocal(setup.Path(localFile)), inImage: inImage, byName: map[string]app{},
	}
	a.keys, a.keysErr = appbundle.ReadKeys(setup.Path(appbundle.KeysFile))
	return a
}

// names adds the installed apps to the OS image's folders. Confined ones come last, and so lose any conflict.
func (a *apps) names() []string {
	names := slices.AppendSeq(slices.Clone(a.inImage), maps.Keys(a.local.Apps))
	var first, last []string
	for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
		switch {
		case slices.Contains(a.setup.Installed, name) || isReserved(name):
		case a.local.Apps[name].Installed.Confined():
			last = append(last, name)
		default:
			first = append(first, name)
		}
	}
	return append(first, last...)
}

// read describes the version of an app that is to run.
func (a *apps) read(name string) (read reading) {
	var found app
	if slices.Contains(a.inImage, name) {
		read = readFolder(a.setup, name, a.config, nil)
		found.imageSpec = read.spec
		found.image, found.imageManifest = a.identify(name, read)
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
	found.settle, found.leftovers = read.spec.Settle, record.Leftovers(found.running)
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

// rolloutOf returns a capability by which the host is asked about some components, as they are described now.
func rolloutOf(id string) string { return fmt.Sprintf("%.16s.version", id) }

func (found app) leftoversRollout() string {
	return rolloutOf(sdk.Fingerprint(fmt.Append(nil, found.running.ID(), found.leftovers)))
}

type applyFunc = func(context.Context, *sdk.Host) error

// gated keeps a node from applying a version that the cluster has moved on from, as one would that has just been
// restored or has been away. It also closes the way back before an irreversible version is applied.
func (a *apps) gated(name string, found app, apply applyFunc) applyFunc {
	return func(ctx context.Context, host *sdk.Host) error {
		err := updateRecord(ctx, host, name, func(record *history.Record) (changed bool, _ error) {
			v := found.running
			if chosen := record.Choose(found.image); !chosen.Is(v) {
				return false, fmt.Errorf(`the cluster has moved to version %s, which this node does not have yet; `+
					`see "keelson why %s"`, chosen, filesName)
			}
			if changed = v != nil && v.Irreversible && record.Ready != nil && !record.Ready.Is(v); changed {
				record.Commit(v)
			}
			return changed, nil
		})
		if err != nil || apply == nil {
			return err
		}
		return apply(ctx, host)
	}
}

// components returns the plugin's own, given those of the folders. A board without apps has none.
func (a *apps) components(folders []sdk.Component) (own []sdk.Component) {
	for _, name := range slices.Sorted(maps.Keys(a.byName)) {
		found := a.byName[name]
		found.leftovers = slices.DeleteFunc(found.leftovers, func(leftover string) bool {
			return slices.ContainsFunc(folders, func(c sdk.Component) bool { return c.Name == leftover })
		})
		found.neededBy = neededBy(found.running, folders)
		a.byName[name] = found
		own = append(own, a.leftoverComponents(name, found)...)
	}
	if len(a.byName)+len(a.keys)+len(a.local.Apps) == 0 && a.keysErr == nil && a.config.StickLabel == "" {
		return nil
	}
	own = append(own, a.versionsComponent(), a.filesComponent())
	if len(a.keys) > 0 || a.keysErr != nil || a.config.StickLabel != "" {
		own = append(own, a.installerComponent())
	}
	if len(a.keys) > 0 || a.local.Shared {
		own = append(own, a.sharingComponent())
	}
	return own
}

// leftoverComponents come after the version that runs, which may have taken over some of their objects.
func (a *apps) leftoverComponents(name string, found app) (components []sdk.Component) {
	for _, leftover := range found.leftovers {
		c := sdk.Component{
			Name: leftover, Provides: []string{found.leftoversRollout(), wellknown.UpgradesAlone},
			Scope: sdk.ClusterScope, BestEffort: true, Objects: []sdk.Object{}, Apply: a.gated(name, found, nil),
		}
		if found.running != nil {
			c.After = found.running.Components
		}
		components = append(components, c)
	}
	return components
}

func neededBy(v *history.Version, all []sdk.Component) string {
	for _, own := range all {
		if v == nil || !slices.Contains(v.Components, own.Name) {
			continue
		}
		if slices.Contains(own.Provides, sdk.PodNetwork) || slices.ContainsFunc(own.Objects, installsCNI) {
			return sdk.PodNetwork
		}
		for _, other := range all {
			if !slices.Contains(v.Components, other.Name) && namesAny(other.Needs, own) {
				return other.Name
			}
		}
	}
	return ""
}

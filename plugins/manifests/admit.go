package manifests

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/manifests/internal/appstore"
	"keelson.dev/keelson/plugins/manifests/internal/history"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/appbundle"
	"keelson.dev/keelson/sdk/private/errkind"
	"keelson.dev/keelson/sdk/upgrade"
)

// accept makes all the checks that the head allows, before anything is written.
func (i *installation) accept(ctx context.Context) (err error) {
	if i.head, err = i.file.readHead(ctx); err != nil {
		return err
	}
	key, err := i.keys.Verify(i.head)
	if i.keysErr != nil {
		err = i.keysErr
	}
	if err == nil {
		err = cmp.Or(i.checkAsked(), i.checkTarget())
	}
	if err != nil {
		return sdk.Permanent(err)
	}
	m := i.head.Manifest
	i.name, i.version = m.Name, &history.Version{
		Manifest: appbundle.Identify(i.head.Signed), Number: m.Version, Key: key.Name, Grant: key.Grant, Arch: m.Arch,
	}
	return updateRecord(ctx, i.host, i.name, func(record *history.Record) (bool, error) {
		return false, i.checkOrder(*record)
	})
}

func (i *installation) checkTarget() error {
	m := i.head.Manifest
	own, err := upgrade.ReadRelease(i.host.Path(upgrade.ReleaseFile))
	switch {
	case err != nil:
		return err
	case m.Board != own.Board:
		return fmt.Errorf("the bundle is for the board %q, and this device is a %q; build it with this board's config",
			m.Board, own.Board)
	case m.Arch != runtime.GOARCH:
		return fmt.Errorf("the bundle is for %q, and this device is %s; build it with --arch %[2]s", m.Arch, runtime.GOARCH)
	case slices.Contains(i.setup.Installed, m.Name) || isReserved(m.Name):
		return fmt.Errorf("the name %s belongs to a plugin; give the app another", m.Name)
	}
	return appbundle.CheckVersion(m.Version)
}

// checkOrder keeps an old bundle, whose signature stays good for ever, from bringing back what was fixed.
func (i *installation) checkOrder(record history.Record) error {
	v, running := i.version, record.Choose(i.byName[i.name].image)
	var fault string
	switch {
	case i.IfNew && record.Rejects(v):
		fault = "was rolled back"
	case i.IfNew && record.Removed && !v.NewerThan(record.Left):
		fault = "was removed"
	case i.IfNew && v.Is(running) && i.has(running):
		fault = "is installed already"
	case running == nil, v.Is(running), v.NewerThan(running), i.AllowDowngrade:
		return nil
	case running.NewerThan(v):
		fault = fmt.Sprintf("is older than the running %s; to go back to it, add --allow-downgrade", running)
	case !running.IsBundle() && !i.IfNew:
		return nil // a bundle of the OS image's own version
	default:
		fault = fmt.Sprintf("is not newer than the running %s; give it a higher version", running)
	}
	return errkind.Mark(sdk.Permanent(fmt.Errorf("%s %s %s", i.name, v, fault)), errNotNew)
}

// checkSupply sees that the node has what the bundle leaves out, and room for the rest.
func (i *installation) checkSupply(ctx context.Context) error {
	blobs := i.head.Manifest.Blobs()
	if i.store.Has(i.version.Manifest) && !i.isUnfinished() { // so that installing again repairs
		if err := i.store.DropDamaged(ctx, blobs); err != nil {
			return err
		}
	}
	for _, blob := range blobs {
		if _, carried := i.head.Extents[blob]; !carried && !i.store.Has(blob) && !i.store.IsNearby(blob) {
			return i.missingBase()
		}
	}
	return sdk.Permanent(i.store.CheckRoom(i.head.Manifest))
}

func (i *installation) missingBase() error {
	return sdk.Permanent(fmt.Errorf("the bundle leaves out what %s has, and this node lacks some of that; "+
		"install that first, or build the bundle without --from", i.head.Base))
}

// admit describes the version as the node would, before its images are fetched.
func (i *installation) admit() error {
	stored := &storedVersion{Version: i.version, images: i.head.Manifest.Images, inImage: i.byName[i.name].imageSpec}
	read := readFolder(i.setup, i.name, i.config, stored)
	switch first := read.stages[0].component; {
	case first.Invalid != "":
		return errors.New(strings.ReplaceAll(first.Invalid, appstore.FolderPath(i.version.ID()), i.name))
	case first.Scope != sdk.ClusterScope:
		return errors.New("it has no manifests")
	}
	read.complete(i.version)
	return errors.Join(stored.checkSpec(read.spec), i.checkTags(read), i.checkPredecessor())
}

// checkPredecessor keeps a confined version from running beside the roles or privileged pods of the one that it
// replaces. Those are pruned only once it has been applied, and until then it could use them.
func (i *installation) checkPredecessor() error {
	found := i.byName[i.name]
	if !i.version.Confined() || found.running == nil {
		return nil
	}
	var stored *storedVersion
	if !found.running.Is(found.image) {
		stored = &storedVersion{Version: found.running}
	}
	if err := i.version.Grant.Check(i.name, readFolder(i.setup, i.name, i.config, stored).components()); err != nil {
		return fmt.Errorf("it would take over from %s, which has more rights than it may: %w", found.running, err)
	}
	return nil
}

// checkTags refuses an image that something would look for by a tag that is the OS image's for another.
func (i *installation) checkTags(read reading) error {
	if i.version.Confined() {
		return nil
	}
	var byTag []string
	for _, reference := range appbundle.NamedImages(read.components()) {
		byTag = append(byTag, appbundle.FullName(reference))
	}
	theirs, _ := appbundle.ReadLayout(i.setup.Path(appstore.OSLayout), byTag) // the host reports a damaged one
	for _, other := range theirs {
		differs := func(own appbundle.Image) bool { return own.Name == other.Name && own.Digest() != other.Digest() }
		if slices.ContainsFunc(i.head.Manifest.Images, differs) {
			return fmt.Errorf("it names %s outside a pod spec, and the OS image has another image of that name; "+
				"give the new one a new tag", other.Name)
		}
	}
	return nil
}

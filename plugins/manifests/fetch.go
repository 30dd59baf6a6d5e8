package manifests

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"keelson.dev/keelson/plugins/internal/sitefiles"
	"keelson.dev/keelson/plugins/manifests/internal/appstore"
	"keelson.dev/keelson/plugins/manifests/internal/history"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/appbundle"
)

func (a *apps) runsPodsOf(v *history.Version) bool {
	return v.Arch == runtime.GOARCH && (len(v.Roles) == 0 || slices.Contains(v.Roles, a.setup.Board.Node.Role))
}

// needed lists the blobs that this node needs of a version.
func (a *apps) needed(v *history.Version, m appbundle.Manifest) []appbundle.Blob {
	if a.runsPodsOf(v) {
		return m.Blobs()
	}
	return m.FileBlobs()
}

func (a *apps) has(v *history.Version) bool {
	m, err := a.store.Manifest(v.Manifest)
	lacks := func(blob appbundle.Blob) bool { return !a.store.Has(blob) }
	return err == nil && !slices.ContainsFunc(a.needed(v, m), lacks) && a.store.HasFolder(v.ID(), m)
}

// lacksCopy says whether the OS image's version is one to go back to, and would go with the image.
func (a *apps) lacksCopy(found app, record history.Record) bool {
	v := found.image
	return v != nil && (v.Is(record.Ready) || v.Is(record.Previous) || v.Is(record.Installed)) && !a.has(v)
}

func (a *apps) copyFromImage(ctx context.Context, name string, found app) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("keep a copy of %s %s to go back to: %w", name, found.image, err)
		}
	}()
	m := found.imageManifest
	text, err := m.Encode()
	if err = errors.Join(err, a.store.Put(found.image.Manifest, text)); err != nil {
		return err
	}
	for file, blob := range m.Files {
		content, err := os.ReadFile(filepath.Join(a.setup.Path(path.Join(sdk.ManifestsDir, name)), file))
		if err = errors.Join(err, a.store.Put(blob, content)); err != nil {
			return err
		}
	}
	for _, blob := range a.needed(found.image, m) {
		if adopted, err := a.store.Adopt(ctx, blob); !adopted {
			return errors.Join(fmt.Errorf("the OS image's blob %s cannot be had", blob.SHA256), err)
		}
	}
	return a.store.MakeFolder(found.image.ID(), m)
}

// fetch gets from the other nodes what this one lacks. The record has the manifest's checksum, which has all others.
func (a *apps) fetch(ctx context.Context, host *sdk.Host, name string, v *history.Version) error {
	get := func(blob appbundle.Blob) error {
		if adopted, err := a.store.Adopt(ctx, blob); adopted || err != nil {
			return err
		}
		file := sitefiles.File{SHA256: blob.SHA256, Size: blob.Size, Path: appstore.BlobPath(blob)}
		report := everySecond(func(done int64) {
			waitingFor := fmt.Sprintf("%s %s to come from another node", name, v)
			_ = host.Progress.Report(ctx, waitingFor, fmt.Sprintf("%.12s: %d of %d bytes", blob.SHA256, done, blob.Size))
		})
		err := a.exchange.Fetch(ctx, host, file, report)
		if errors.Is(err, sitefiles.ErrNoHolder) {
			return fmt.Errorf("%w; wait for one, or install the bundle again on a control plane", err)
		}
		return err
	}
	if err := a.store.DropDamaged(ctx, []appbundle.Blob{v.Manifest}); err != nil {
		return err
	}
	if err := get(v.Manifest); err != nil {
		return err
	}
	m, err := a.store.Manifest(v.Manifest)
	if err == nil && a.runsPodsOf(v) {
		err = a.store.CheckRoom(m)
	}
	for _, blob := range a.needed(v, m) {
		if err == nil {
			err = get(blob)
		}
	}
	if err != nil {
		return err
	}
	return a.store.MakeFolder(v.ID(), m)
}

// everySecond passes on at most one call a second.
func everySecond(report func(done int64)) func(done int64) {
	var last time.Time
	return func(done int64) {
		if time.Since(last) >= time.Second {
			last = time.Now()
			report(done)
		}
	}
}

// collect deletes the files that no record and no unfinished install refers to. The caller has the store's lock.
func (a *apps) collect(ctx context.Context, host *sdk.Host) error {
	cluster, readErr := readCluster(ctx, host)
	onTrial, trialErr := sdk.OnTrial(ctx, host.Facts)
	if err := errors.Join(readErr, trialErr); err != nil || onTrial { // the old release may need more
		return err
	}
	var manifests []appbundle.Blob
	if unfinished := readUnfinished(host); unfinished != nil {
		manifests = append(manifests, unfinished.Manifest)
	}
	for _, all := range []records{cluster, readLocal(host.Path(localFile))} {
		for name, record := range all.Apps {
			if !slices.Contains(a.inImage, name) && record.Choose(nil) == nil {
				continue // a release has dropped it
			}
			for _, v := range record.Kept() {
				manifests = append(manifests, v.Manifest)
			}
		}
	}
	return a.store.Collect(manifests)
}

// Package appstore keeps the files of apps' versions on a node, apart from the OS image and from containerd, so that
// they outlast both. A blob or a folder appears whole, checked and synced, or not at all.
//
//	blobs/SHA256      manifests, folders' files, and container images' documents and layers
//	folders/ID/       a version's folder, as links to those
//	images/ID/        an OCI layout of its container images, which the host imports
package appstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/appbundle"
	"keelson.dev/keelson/sdk/private/download"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/private/wellknown"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

// Places on a device.
const (
	Dir = sdk.StateDir + "/apps"
	// FoldersDir has each version's folder under its ID.
	FoldersDir = Dir + "/folders"
	// OSLayout has the container images that the builder has gathered for the OS image.
	OSLayout = wellknown.ImagesDir + "/board"

	blobsDir       = Dir + "/blobs"
	stagingDir     = Dir + "/staging"
	containerdBlob = "/var/lib/containerd/io.containerd.content.v1.content/blobs/sha256"
	// partialSuffix is the one with which package sitefiles resumes, too.
	partialSuffix = ".part"
)

// ErrDamaged means that a blob does not have its checksum.
var ErrDamaged = sdk.Permanent(errors.New("does not match its signed checksum"))

// Store is that of the device whose "/" is Root.
type Store struct{ Root string }

func (s Store) path(elements ...string) string {
	return filepath.Join(append([]string{"/", s.Root}, elements...)...)
}

// BlobPath returns a device path.
func BlobPath(blob appbundle.Blob) string { return path.Join(blobsDir, blob.SHA256) }

// Prepare makes the folders. Manifests may contain secrets, so they are root's alone.
func (s Store) Prepare() error {
	return errors.Join(durable.MkdirAll(s.path(Dir), 0o700), durable.MkdirAll(s.path(blobsDir), 0o700))
}

func hasSize(file string, blob appbundle.Blob) bool {
	info, err := os.Stat(file)
	return err == nil && info.Size() == blob.Size
}

// Has says whether a blob is in the store.
func (s Store) Has(blob appbundle.Blob) bool { return hasSize(s.path(BlobPath(blob)), blob) }

// Received returns how much of a blob has arrived.
func (s Store) Received(blob appbundle.Blob) int64 {
	if s.Has(blob) {
		return blob.Size
	} else if info, err := os.Stat(s.path(BlobPath(blob) + partialSuffix)); err == nil {
		return min(info.Size(), blob.Size)
	}
	return 0
}

// Put stores a blob that fits in memory.
func (s Store) Put(blob appbundle.Blob, content []byte) error {
	if appbundle.Identify(content) != blob {
		return ErrDamaged
	}
	return durable.WriteFile(s.path(BlobPath(blob)), content, 0o600)
}

// Receive stores a blob of any size, from where the last attempt ended. For progress, see [download.Resume].
func (s Store) Receive(ctx context.Context, blob appbundle.Blob, from download.Source, progress func(int64)) error {
	partial := s.path(BlobPath(blob) + partialSuffix)
	resumed, err := download.Resume(ctx, from, partial, blob.Size, progress)
	if err != nil {
		return err
	}
	if err := verify(ctx, partial, blob); errors.Is(err, ErrDamaged) && resumed {
		return s.Receive(ctx, blob, from, progress) // a power cut may have damaged the start
	} else if err != nil {
		return err
	}
	return durable.Rename(partial, s.path(BlobPath(blob)))
}

// verify deletes a file that is not the blob.
func verify(ctx context.Context, name string, blob appbundle.Blob) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	defer context.AfterFunc(ctx, func() { _ = file.Close() })() // which ends the read
	switch found, err := artifact.Measure(file); {
	case ctx.Err() != nil:
		return ctx.Err()
	case err == nil && found == blob:
		return nil
	}
	if err := durable.Remove(name); err != nil {
		return err
	}
	return ErrDamaged
}

// DropDamaged deletes those of the blobs that have gone bad on the disk.
func (s Store) DropDamaged(ctx context.Context, blobs []appbundle.Blob) error {
	for _, blob := range blobs {
		if err := verify(ctx, s.path(BlobPath(blob)), blob); err != nil &&
			!errors.Is(err, ErrDamaged) && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// IsNearby says whether containerd or the OS image has a blob.
func (s Store) IsNearby(blob appbundle.Blob) bool {
	return hasSize(s.path(containerdBlob, blob.SHA256), blob) ||
		hasSize(s.path(OSLayout, appbundle.BlobsDir, blob.SHA256), blob)
}

// Adopt takes a blob from containerd or the OS image, and says whether the store now has it.
// A link to containerd's file takes no room, and outlasts containerd's store.
func (s Store) Adopt(ctx context.Context, blob appbundle.Blob) (bool, error) {
	if s.Has(blob) {
		return true, nil
	}
	own, theirs := s.path(BlobPath(blob)), s.path(containerdBlob, blob.SHA256)
	linked := own + ".link"
	_ = os.Remove(linked) // a killed attempt may have left it
	if os.Link(theirs, linked) == nil && verify(ctx, linked, blob) == nil && durable.Sync(linked) == nil {
		return true, durable.Rename(linked, own)
	}
	for _, file := range []string{s.path(OSLayout, appbundle.BlobsDir, blob.SHA256), theirs} {
		if !hasSize(file, blob) {
			continue
		}
		if err := s.Receive(ctx, blob, download.LocalFile(file), nil); !errors.Is(err, ErrDamaged) {
			return err == nil, err
		}
	}
	return false, nil
}

// Manifest reads a version's.
func (s Store) Manifest(blob appbundle.Blob) (appbundle.Manifest, error) {
	text, err := os.ReadFile(s.path(BlobPath(blob)))
	if err == nil && appbundle.Identify(text) != blob {
		err = fmt.Errorf("%s %w", BlobPath(blob), ErrDamaged)
	}
	if err != nil {
		return appbundle.Manifest{}, err
	}
	return appbundle.ParseManifest(text)
}

// CheckRoom refuses to begin on blobs that would fill the disk. containerd keeps a copy of each layer, and unpacks it.
func (s Store) CheckRoom(m appbundle.Manifest) error {
	var needed int64
	counted := map[appbundle.Blob]bool{}
	for _, image := range m.Images {
		var layers int64
		for _, blob := range image.Blobs {
			if !counted[blob] && !s.Has(blob) && !s.IsNearby(blob) {
				layers, needed, counted[blob] = layers+blob.Size, needed+2*blob.Size-s.Received(blob), true
			}
		}
		if layers > 0 {
			needed += cmp.Or(image.Unpacked, 2*layers) // gzip halves a typical layer
		}
	}
	return download.CheckRoom(s.path(Dir), needed)
}

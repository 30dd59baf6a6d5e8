package images

import (
	"context"
	"errors"
	"fmt"

	containerd "github.com/containerd/containerd/v2/client"
	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/errdefs"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"keelson.dev/keelson/host/services/images/archive"
)

// extent is how much of an image is wanted in containerd.
type extent int

const (
	// runnable may lack the blobs of its layers, which no container needs once they are unpacked.
	runnable extent = iota
	// complete can also be exported, or unpacked for another snapshotter.
	complete
)

// blobs lists those that containerd must have for that much of the image.
func (c carried) blobs(want extent) []ocispec.Descriptor {
	var blobs []ocispec.Descriptor
	for _, document := range c.Documents() {
		blobs = append(blobs, document.Descriptor)
	}
	if want == runnable {
		return blobs
	}
	for _, layer := range c.Layers {
		blobs = append(blobs, layer.Descriptor)
	}
	return blobs
}

// importer is one attempt at one image.
type importer struct {
	*Store
	image carried
	meter *meter
	// direct unpacks the layers from the archive, and leaves their blobs to a later import.
	direct bool
}

func (s *Store) importWork(image carried, want extent) work {
	direct := want == runnable && s.extracts(image)
	var size int64
	for _, layer := range image.Layers {
		size += layer.Descriptor.Size
	}
	return work{
		key: fmt.Sprintln(image.name, image.Target().Digest, direct), image: image.name, total: 2 * size,
		run: func(ctx context.Context, meter *meter) error {
			return (&importer{Store: s, image: image, meter: meter, direct: direct}).run(ctx)
		},
	}
}

// run names the image last. Until then nothing can start from it, and a name
// that an earlier release used goes on working.
func (i *importer) run(ctx context.Context) error {
	leased, release, err := i.acquireLease(ctx)
	if err != nil {
		return err
	}
	defer release()
	if err := i.storeAndUnpack(leased); err != nil {
		// A power cut can leave a blob that containerd lists but cannot read.
		if dropped, dropErr := i.dropCorruptBlobs(ctx, i.image.blobs(complete)); !dropped || dropErr != nil {
			return err
		}
		i.meter.done.Store(0)
		if err := i.storeAndUnpack(leased); err != nil {
			return err
		}
	}
	return i.register(leased)
}

func (i *importer) storeAndUnpack(ctx context.Context) error {
	if err := i.storeDocuments(ctx); err != nil {
		return err
	}
	if !i.direct {
		if err := i.storeLayers(ctx); err != nil {
			return err
		}
	}
	return i.unpack(ctx, true)
}

// register also names the image by its ID, as CRI would. Being ours, that record
// can be pruned; it keeps a retagged image for the containers that run it.
func (i *importer) register(ctx context.Context) error {
	store, target := i.client.ImageService(), i.image.Target()
	labels := map[string]string{managedLabel: managed, ownerLabel: imported}
	byID := images.Image{Name: i.image.Config.Descriptor.Digest.String(), Target: target, Labels: labels}
	earlier, err := store.Get(ctx, byID.Name)
	if errdefs.IsNotFound(err) {
		_, err = store.Create(ctx, byID)
	} else if earlier.Labels[ownerLabel] == imported && earlier.Target.Digest != target.Digest {
		_, err = store.Update(ctx, byID, "target") // the same image, compressed anew
	}
	if err != nil && !errdefs.IsAlreadyExists(err) {
		return err
	}
	if err := i.nameByDigest(ctx, i.image.name, target); err != nil {
		return err
	}
	labels[pinnedLabel] = pinned
	record := images.Image{Name: i.image.name, Target: target, Labels: labels}
	if _, err = store.Create(ctx, record); errdefs.IsAlreadyExists(err) {
		_, err = store.Update(ctx, record, append(labelPaths(labels), "target")...)
	}
	return err
}

func labelPaths(labels map[string]string) []string {
	var paths []string
	for key := range labels {
		paths = append(paths, "labels."+key)
	}
	return paths
}

// borrowWork unpacks and pins an image that containerd has and no archive does.
func (s *Store) borrowWork(record images.Image) work {
	return work{key: record.Name, image: record.Name, run: func(ctx context.Context, meter *meter) error {
		ctx, release, err := s.acquireLease(ctx)
		if err != nil {
			return err
		}
		defer release()
		image, err := s.describe(ctx, record)
		if err != nil {
			return err
		}
		borrower := &importer{Store: s, image: carried{Image: image, name: record.Name}, meter: meter}
		if err := borrower.unpack(ctx, false); err != nil {
			return err
		}
		if err := borrower.relabel(ctx, image.Config.Descriptor, borrower.configLabels()); err != nil {
			return err
		}
		if record.Labels[ownerLabel] == imported {
			if err := s.nameByDigest(ctx, record.Name, record.Target); err != nil {
				return err
			}
		}
		if record.Labels[pinnedLabel] == pinned {
			return nil
		}
		labels := map[string]string{pinnedLabel: pinned}
		if record.Labels[ownerLabel] == "" {
			labels[ownerLabel] = borrowed
		}
		update := images.Image{Name: record.Name, Target: record.Target, Labels: labels}
		_, err = s.client.ImageService().Update(ctx, update, labelPaths(labels)...)
		return err
	}}
}

// describe reads from containerd as much as unpacking needs.
func (s *Store) describe(ctx context.Context, record images.Image) (archive.Image, error) {
	stored := containerd.NewImage(s.client, record)
	manifest, manifestErr := images.Manifest(ctx, stored.ContentStore(), record.Target, stored.Platform())
	diffIDs, configErr := stored.RootFS(ctx)
	if err := errors.Join(manifestErr, configErr); err != nil {
		return archive.Image{}, err
	}
	if len(diffIDs) != len(manifest.Layers) {
		return archive.Image{}, fmt.Errorf("its config lists %d layers and its manifest %d",
			len(diffIDs), len(manifest.Layers))
	}
	image := archive.Image{Config: archive.Document{Descriptor: manifest.Config}}
	for n, layer := range manifest.Layers {
		image.Layers = append(image.Layers, archive.Layer{Descriptor: layer, DiffID: diffIDs[n]})
	}
	return image, nil
}

package archive

import (
	_ "crypto/sha256" // the algorithms that a digest may use
	_ "crypto/sha512"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/containerd/containerd/v2/core/images"
	"github.com/containerd/platforms"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

type ociReader struct {
	from     members
	platform platforms.MatchComparer
	// partial says that more members may follow: layers are taken on trust, and
	// an absent manifest is no reason to settle for a lesser platform.
	partial bool
	// read ends a walk through indexes that list each other many times over.
	read readBudget
}

func (r *ociReader) contents() (*contents, error) {
	index, err := readJSON[ocispec.Index](r.from, ocispec.ImageIndexFile)
	if err != nil {
		return nil, err
	}
	found := &contents{}
	// Entries that share a name are the platforms of one image.
	byName := map[string][]ocispec.Descriptor{}
	for _, entry := range index.Manifests {
		byName[annotatedName(entry)] = append(byName[annotatedName(entry)], entry)
	}
	for _, entry := range index.Manifests {
		entries, refs := []ocispec.Descriptor{entry}, []string(nil)
		if name := annotatedName(entry); name != "" {
			entries, refs = byName[name], []string{name}
			delete(byName, name)
		}
		if len(entries) == 0 {
			continue
		}
		image, _, err := r.best(entries)
		if err = found.add(image, err, refs...); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// best returns the most fitting image that is carried, and whether containerd
// would choose the same from these entries.
func (r *ociReader) best(entries []ocispec.Descriptor) (image Image, firstChoice bool, err error) {
	failure := errForeign
	for _, entry := range r.ranked(entries) {
		image, err = r.image(entry)
		switch {
		case err == nil:
			return image, errors.Is(failure, errForeign), nil
		case errors.Is(err, errAbsent) && !r.partial:
			failure = err
		case !errors.Is(err, errForeign):
			return image, false, err
		}
	}
	return image, false, failure
}

func (r *ociReader) ranked(entries []ocispec.Descriptor) []ocispec.Descriptor {
	var fitting, unlabelled []ocispec.Descriptor
	for _, entry := range entries {
		if entry.Platform == nil {
			unlabelled = append(unlabelled, entry)
		} else if r.platform.Match(*entry.Platform) {
			fitting = append(fitting, entry)
		}
	}
	slices.SortStableFunc(fitting, func(a, b ocispec.Descriptor) int {
		switch {
		case r.platform.Less(*a.Platform, *b.Platform):
			return -1
		case r.platform.Less(*b.Platform, *a.Platform):
			return 1
		}
		return 0
	})
	return append(fitting, unlabelled...)
}

func (r *ociReader) image(entry ocispec.Descriptor) (Image, error) {
	if !images.IsIndexType(entry.MediaType) && !images.IsManifestType(entry.MediaType) {
		return Image{}, errForeign
	}
	document, err := r.document(entry)
	if err != nil {
		return Image{}, err
	}
	if images.IsManifestType(entry.MediaType) {
		return r.manifest(document, entry.Platform)
	}
	index, err := decode[ocispec.Index]("index "+entry.Digest.String(), document.Content)
	if err != nil {
		return Image{}, err
	}
	image, firstChoice, err := r.best(index.Manifests)
	if firstChoice {
		// Otherwise the index would lead containerd to a manifest that is absent.
		image.Indexes = slices.Insert(image.Indexes, 0, document)
	}
	return image, err
}

func (r *ociReader) manifest(document Document, labelled *ocispec.Platform) (Image, error) {
	image := Image{Manifest: document, Platform: labelled}
	manifest, err := decode[ocispec.Manifest]("manifest "+document.Descriptor.Digest.String(), document.Content)
	if err != nil {
		return image, err
	}
	if !images.IsConfigType(manifest.Config.MediaType) {
		return image, errForeign // a signature or some other artifact
	}
	if image.Config, err = r.document(manifest.Config); err != nil {
		return image, err
	}
	if image.Layers, err = layersOf(image, len(manifest.Layers), r.platform); err != nil {
		return image, err
	}
	for i, descriptor := range manifest.Layers {
		found, err := r.locate(descriptor)
		if err != nil && (!r.partial || !errors.Is(err, errAbsent)) {
			return image, err
		}
		image.Layers[i].Descriptor, image.Layers[i].Member, image.Layers[i].Offset = descriptor, found.name, found.offset
	}
	return image, nil
}

// locate returns the name that the blob should have even if it is absent.
func (r *ociReader) locate(blob ocispec.Descriptor) (member, error) {
	if err := blob.Digest.Validate(); err != nil {
		return member{}, fmt.Errorf("digest %q: %w", blob.Digest, err)
	}
	name := path.Join(ocispec.ImageBlobsDir, blob.Digest.Algorithm().String(), blob.Digest.Encoded())
	found, err := r.from.find(name)
	if err != nil {
		return member{name: name}, err
	}
	if found.size != blob.Size {
		return found, fmt.Errorf("%s has %d bytes instead of %d", name, found.size, blob.Size)
	}
	return found, nil
}

func (r *ociReader) document(blob ocispec.Descriptor) (Document, error) {
	found, err := r.locate(blob)
	if err == nil {
		err = r.read.spend(blob.Size)
	}
	if err != nil {
		return Document{}, err
	}
	content, err := read(r.from, found.name)
	if err != nil {
		return Document{}, err
	}
	if blob.Digest.Algorithm().FromBytes(content) != blob.Digest {
		return Document{}, fmt.Errorf("%s does not match its digest", found.name)
	}
	bare := ocispec.Descriptor{MediaType: blob.MediaType, Digest: blob.Digest, Size: blob.Size}
	return Document{Descriptor: bare, Content: content}, nil
}

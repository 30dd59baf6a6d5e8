package gather

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/containerd/platforms"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"keelson.dev/keelson/host/services/images/archive"
)

// document has the fields of both an index and a manifest.
type document struct {
	MediaType string
	Manifests []ocispec.Descriptor
	Config    ocispec.Descriptor
	Layers    []ocispec.Descriptor
}

// pull gets one platform of an image into the cache.
func (r *registry) pull(ctx context.Context, name string, pin digest.Digest) (image found, err error) {
	if pin == "" {
		if pin, err = r.resolve(ctx, name); err != nil {
			return image, err
		}
	}
	image = found{name: name, from: &archive.Archive{Path: "/", Format: archive.Folder}}
	manifest, err := r.descend(ctx, &image, pin)
	if err != nil {
		return image, err
	}
	if image.Config, err = r.config(ctx, image, manifest.Config); err != nil {
		return image, err
	}
	for _, layer := range manifest.Layers {
		doing := fmt.Sprintf("downloading %.1f MiB of %s", float64(layer.Size)/(1<<20), name)
		file, err := r.cached(ctx, name, layer.Digest, doing, openBlob)
		if err != nil {
			return image, err
		}
		image.Layers = append(image.Layers, archive.Layer{Descriptor: layer, Member: file})
	}
	return image, nil
}

// descend follows indexes down to the platform's manifest. It keeps them, so
// that a pod may name the image by the digest that the registry shows.
func (r *registry) descend(ctx context.Context, image *found, next digest.Digest) (document, error) {
	for {
		content, err := r.read(ctx, image.name, next, openManifest)
		if err != nil {
			return document{}, err
		}
		var parsed document
		if err := json.Unmarshal(content, &parsed); err != nil {
			return parsed, fmt.Errorf("its manifest %s is not valid: %w", next, err)
		}
		kept := archive.Document{
			Content:    content,
			Descriptor: ocispec.Descriptor{MediaType: parsed.mediaType(), Digest: next, Size: int64(len(content))},
		}
		if !types.MediaType(parsed.mediaType()).IsIndex() {
			image.Manifest = kept
			return parsed, nil
		}
		image.Indexes = append(image.Indexes, kept)
		entry, err := r.choose(parsed.Manifests)
		if err != nil {
			return parsed, err
		}
		next, image.Platform = entry.Digest, entry.Platform
	}
}

// mediaType makes up for an OCI document that leaves its own out.
func (d document) mediaType() string {
	switch {
	case d.MediaType != "":
		return d.MediaType
	case d.Manifests != nil:
		return ocispec.MediaTypeImageIndex
	}
	return ocispec.MediaTypeImageManifest
}

// choose takes an entry with no platform as a last resort; its config will tell.
func (r *registry) choose(entries []ocispec.Descriptor) (ocispec.Descriptor, error) {
	var offered []string
	var unlabelled ocispec.Descriptor
	for _, entry := range entries {
		switch {
		case entry.Platform == nil:
			if unlabelled.Digest == "" {
				unlabelled = entry
			}
		case platforms.OnlyStrict(r.platform).Match(*entry.Platform):
			return entry, nil
		case entry.Platform.OS != "unknown": // an attestation
			offered = append(offered, platforms.Format(*entry.Platform))
		}
	}
	if unlabelled.Digest == "" {
		return unlabelled, r.missingPlatform(offered...)
	}
	return unlabelled, nil
}

func (r *registry) missingPlatform(offered ...string) error {
	slices.Sort(offered)
	return fmt.Errorf("it is not published for %s, only for [%s]; replace the image, or give an archive of your own build",
		platforms.Format(r.platform), strings.Join(slices.Compact(offered), ", "))
}

func (r *registry) config(ctx context.Context, image found, descriptor ocispec.Descriptor) (archive.Document, error) {
	if !types.MediaType(descriptor.MediaType).IsConfig() {
		return archive.Document{}, fmt.Errorf("it is no container image of a current format: its config has the type %q; "+
			"check the name", descriptor.MediaType)
	}
	content, err := r.read(ctx, image.name, descriptor.Digest, openBlob)
	if err != nil {
		return archive.Document{}, err
	}
	var platform ocispec.Platform
	if err := json.Unmarshal(content, &platform); err != nil {
		return archive.Document{}, fmt.Errorf("its config %s is not valid: %w", descriptor.Digest, err)
	}
	if image.Platform == nil && !platforms.OnlyStrict(r.platform).Match(platform) {
		return archive.Document{}, r.missingPlatform(platforms.Format(platform))
	}
	return archive.Document{Descriptor: descriptor, Content: content}, nil
}

func (r *registry) read(ctx context.Context, name string, sum digest.Digest, open opener) ([]byte, error) {
	file, err := r.cached(ctx, name, sum, "", open)
	if err != nil {
		return nil, err
	}
	content, err := os.ReadFile(file)
	if err == nil && sum.Algorithm().FromBytes(content) != sum {
		err = damagedCache(file)
	}
	return content, err
}

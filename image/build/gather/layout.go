package gather

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"keelson.dev/keelson/host/services/images/archive"
)

// nameAnnotation is where containerd looks for an image's full name.
const nameAnnotation = "io.containerd.image.name"

// layout is an OCI layout in the making.
type layout struct {
	dir    string
	stored map[digest.Digest]bool
	// size counts the bytes stored so far.
	size int64
}

func writeLayout(ctx context.Context, dir string, images []found) (map[string]int64, error) {
	dir = filepath.Clean(dir)
	if entries, _ := os.ReadDir(dir); len(entries) > 0 {
		return nil, fmt.Errorf("%s is not empty; choose a new folder for the images", dir)
	}
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return nil, err
	}
	staging, err := os.MkdirTemp(filepath.Dir(dir), ".images-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(staging) }()
	l := &layout{dir: staging, stored: map[digest.Digest]bool{}}
	sizes := map[string]int64{}
	for _, image := range images {
		before := l.size
		if err := l.add(ctx, image); err != nil {
			return nil, fmt.Errorf("image %s: %w", image.name, err)
		}
		sizes[image.name] = l.size - before
	}
	if err := l.finish(images); err != nil {
		return nil, err
	}
	_ = os.Remove(dir) // an empty folder; anything else fails the rename
	return sizes, os.Rename(staging, dir)
}

func (l *layout) add(ctx context.Context, image found) error {
	for _, document := range image.Documents() {
		if err := l.store(document.Descriptor, bytes.NewReader(document.Content)); err != nil {
			return err
		}
	}
	if image.from.Format.Compressed() {
		return blame(image.from.Path, l.addStreamed(ctx, image))
	}
	for _, layer := range image.Layers {
		body, err := image.from.OpenLayer(layer)
		if err != nil {
			return err
		}
		err = errors.Join(l.store(layer.Descriptor, body), body.Close(), ctx.Err())
		if errors.Is(err, errChecksum) && filepath.IsAbs(layer.Member) {
			return damagedCache(layer.Member)
		} else if err != nil {
			return blame(image.from.Path, err)
		}
	}
	return nil
}

func blame(path string, err error) error {
	if archive.IsDamage(err) {
		return fmt.Errorf("%s is damaged; replace it: %w", path, err)
	}
	return err
}

// addStreamed reads a compressed archive until it has the image's layers.
func (l *layout) addStreamed(ctx context.Context, image found) error {
	wanted := map[string]ocispec.Descriptor{}
	for _, layer := range image.Layers {
		if !l.stored[layer.Descriptor.Digest] {
			wanted[layer.Member] = layer.Descriptor
		}
	}
	stream, err := archive.OpenStream(image.from.Path)
	if err != nil {
		return err
	}
	defer stream.Close()
	for len(wanted) > 0 && ctx.Err() == nil {
		member, err := stream.Next()
		if errors.Is(err, io.EOF) {
			return fmt.Errorf("%d of the image's layers are not in it", len(wanted))
		} else if err != nil {
			return err
		}
		if descriptor, ok := wanted[member]; ok {
			if err := l.store(descriptor, stream); err != nil {
				return err
			}
			delete(wanted, member)
		}
	}
	return ctx.Err()
}

func (l *layout) store(blob ocispec.Descriptor, from io.Reader) error {
	if l.stored[blob.Digest] {
		return nil
	}
	dir := filepath.Join(l.dir, ocispec.ImageBlobsDir, blob.Digest.Algorithm().String())
	// The modes must not depend on the umask.
	if err := errors.Join(os.MkdirAll(dir, 0o755), os.Chmod(dir, 0o755), os.Chmod(filepath.Dir(dir), 0o755)); err != nil {
		return err
	}
	l.stored[blob.Digest], l.size = true, l.size+blob.Size
	return writeVerified(filepath.Join(dir, blob.Digest.Encoded()), from, blob.Digest)
}

func (l *layout) finish(images []found) error {
	index := ocispec.Index{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex,
		Manifests: []ocispec.Descriptor{},
	}
	for _, image := range images {
		entry := image.Target()
		if len(image.Indexes) == 0 {
			entry.Platform = image.Platform
		}
		entry.Annotations = map[string]string{nameAnnotation: image.name}
		index.Manifests = append(index.Manifests, entry)
	}
	return errors.Join(
		writeJSON(filepath.Join(l.dir, ocispec.ImageIndexFile), index),
		writeJSON(filepath.Join(l.dir, ocispec.ImageLayoutFile), ocispec.ImageLayout{Version: ocispec.ImageLayoutVersion}),
		os.Chmod(l.dir, 0o755),
	)
}

func writeJSON[T any](file string, value T) error {
	content, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return writeVerified(file, bytes.NewReader(content), digest.FromBytes(content))
}

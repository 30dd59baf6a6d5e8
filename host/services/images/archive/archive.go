// Package archive finds container images in OCI and Docker archives, plain or
// compressed, and in OCI layout folders. It needs no containerd.
package archive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"github.com/containerd/platforms"
	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/identity"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"keelson.dev/keelson/sdk/private/textfile"
)

// Format is how an archive is stored.
type Format string

// The formats.
const (
	Folder Format = "folder"
	Tar    Format = "tar"
	Gzip   Format = "gzip"
	Zstd   Format = "zstd"
)

// Archive is a table of contents. It can be kept as JSON.
type Archive struct {
	Path   string
	Format Format
	Images []Image
	// Foreign names the images that are there for other platforms only.
	Foreign []string
}

// Image is one platform of an image: all of it but the layers' bytes.
type Image struct {
	// Names are normalised. An image without one can be found by digest.
	Names []string
	// Indexes lead from the image's own digest down to Manifest.
	Indexes  []Document
	Manifest Document
	Config   Document
	Layers   []Layer
	// Platform is what the entry that led to Manifest says, if anything. It counts
	// over the config's, as in containerd: a cross-compiled image often has its builder's there.
	Platform *ocispec.Platform
}

// Document is an index, a manifest or a config.
type Document struct {
	Descriptor ocispec.Descriptor
	Content    []byte
}

// Layer is a layer and its place in the archive.
type Layer struct {
	Descriptor ocispec.Descriptor
	DiffID     digest.Digest
	Member     string
	// Offset is where the member's bytes start in a plain tar.
	Offset int64
}

// Target is what the image's names stand for.
func (i Image) Target() ocispec.Descriptor {
	if len(i.Indexes) > 0 {
		return i.Indexes[0].Descriptor
	}
	return i.Manifest.Descriptor
}

// Documents lists the indexes, the manifest and the config, in that order.
func (i Image) Documents() []Document {
	return slices.Concat(i.Indexes, []Document{i.Manifest, i.Config})
}

// Chain names the snapshot that each layer completes.
func (i Image) Chain() []digest.Digest {
	diffIDs := make([]digest.Digest, len(i.Layers))
	for n, layer := range i.Layers {
		diffIDs[n] = layer.DiffID
	}
	return identity.ChainIDs(diffIDs)
}

// At returns the image as a reference by that digest sees it, if one can.
func (i Image) At(target digest.Digest) (Image, bool) {
	at := slices.IndexFunc(i.Indexes, func(d Document) bool { return d.Descriptor.Digest == target })
	if at < 0 {
		i.Indexes = nil
		return i, i.Manifest.Descriptor.Digest == target
	}
	i.Indexes = i.Indexes[at:]
	return i, true
}

// Compressed reports whether the archive can only be read from its start.
func (f Format) Compressed() bool { return f == Gzip || f == Zstd }

// Scan lists the images that path carries for a platform. It reads no layer of
// a folder or a plain tar, and of a compressed tar no more than it must,
// telling advance of the bytes.
func Scan(
	ctx context.Context, path string, platform platforms.MatchComparer, advance func(bytes int),
) (*Archive, error) {
	format, err := Detect(path)
	if err != nil {
		return nil, err
	}
	var found *contents
	switch format {
	case Folder:
		found, err = resolve(folder(path), platform)
	case Tar:
		found, err = scanTar(path, platform)
	case Gzip, Zstd:
		found, err = scanStream(ctx, path, platform, advance)
	}
	if err != nil {
		return nil, explain(err)
	}
	return &Archive{Path: path, Format: format, Images: found.images, Foreign: found.foreign}, nil
}

// Detect tells the format from the content, whatever the file is called.
func Detect(path string) (Format, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return "", err
	case info.IsDir():
		return Folder, nil
	case !info.Mode().IsRegular():
		return "", errors.New("it is neither a file nor a folder")
	case info.Size() == 0:
		return "", errors.New("it is empty")
	case textfile.IsLFSPointer(path):
		return "", textfile.ErrLFSPointer
	}
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }()
	head := make([]byte, headSize)
	n, err := file.ReadAt(head, 0)
	if err != nil && !errors.Is(err, io.EOF) {
		return "", err
	}
	if name := unsupportedCompression(head[:n]); name != "" {
		return "", fmt.Errorf("it is compressed with %s; use gzip, zstd or none", name)
	}
	return formatOf(head[:n]), nil
}

// IsDamage reports whether an error of this package blames the archive's
// content, so that reading it again will not help.
func IsDamage(err error) bool {
	var pathErr *fs.PathError
	return err != nil && !errors.As(err, &pathErr) && !errors.Is(err, context.Canceled)
}

func explain(err error) error {
	if errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("it ends too early, as after an interrupted copy")
	} else if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		return fmt.Errorf("its zstd window is over the limit of %d MiB; compress it without --long", windowLimit>>20)
	}
	return err
}

// Package imagetest builds small image archives for tests.
package imagetest

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Foreign is an architecture that no test runs on.
const Foreign = "mips64"

// File is a member of a tar. With Link it is a symbolic link.
type File struct {
	Name, Link string
	Content    []byte
}

// Image is an image for this machine, unless Architecture says otherwise.
type Image struct {
	Name, Architecture string
	// Layers are plain tars.
	Layers [][]byte
}

// New returns an image with a layer for each seed, whose file is [Noise].
func New(name string, seeds ...uint8) Image {
	image := Image{Name: name, Architecture: runtime.GOARCH}
	for _, seed := range seeds {
		image.Layers = append(image.Layers, Tar(File{Name: fmt.Sprint("file-", seed), Content: Noise(seed)}))
	}
	return image
}

// Noise does not compress.
func Noise(seed uint8) []byte {
	noise := make([]byte, 100<<10)
	must(rand.NewChaCha8([32]byte{seed}).Read(noise))
	return noise
}

// Config returns the image's config, whose digest is its ID.
func (i Image) Config() []byte {
	config := ocispec.Image{Platform: i.platform(), RootFS: ocispec.RootFS{Type: "layers"}}
	for _, layer := range i.Layers {
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, digest.FromBytes(layer))
	}
	return must(json.Marshal(config))
}

func (i Image) platform() ocispec.Platform {
	return ocispec.Platform{OS: "linux", Architecture: i.Architecture}
}

// Layout collects the files of an OCI layout.
type Layout struct{ blobs []File }

func (l *Layout) add(mediaType string, content []byte) ocispec.Descriptor {
	id := digest.FromBytes(content)
	name := "blobs/sha256/" + id.Encoded()
	if !slices.ContainsFunc(l.blobs, func(f File) bool { return f.Name == name }) {
		l.blobs = append(l.blobs, File{Name: name, Content: content})
	}
	return ocispec.Descriptor{MediaType: mediaType, Digest: id, Size: int64(len(content))}
}

// Manifest adds an image, its layers first.
func (l *Layout) Manifest(image Image) ocispec.Descriptor {
	manifest := ocispec.Manifest{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageManifest}
	for _, layer := range image.Layers {
		manifest.Layers = append(manifest.Layers, l.add(ocispec.MediaTypeImageLayerGzip, Gzip(layer)))
	}
	manifest.Config = l.add(ocispec.MediaTypeImageConfig, image.Config())
	entry := l.add(manifest.MediaType, must(json.Marshal(manifest)))
	entry.Platform = new(image.platform())
	return Named(entry, image.Name)
}

// Index adds an index of platforms.
func (l *Layout) Index(name string, entries ...ocispec.Descriptor) ocispec.Descriptor {
	return Named(l.add(ocispec.MediaTypeImageIndex, index(entries)), name)
}

// Files ends the layout with its index.
func (l *Layout) Files(entries ...ocispec.Descriptor) []File {
	return append(slices.Clone(l.blobs),
		File{Name: ocispec.ImageIndexFile, Content: index(entries)},
		File{Name: ocispec.ImageLayoutFile, Content: []byte(`{"imageLayoutVersion":"1.0.0"}`)})
}

func index(entries []ocispec.Descriptor) []byte {
	return must(json.Marshal(ocispec.Index{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: ocispec.MediaTypeImageIndex, Manifests: entries,
	}))
}

// Named gives an entry a name.
func Named(entry ocispec.Descriptor, name string) ocispec.Descriptor {
	entry.Annotations = map[string]string{ocispec.AnnotationRefName: name}
	return entry
}

// OCI returns the files of a layout.
func OCI(images ...Image) []File {
	var layout Layout
	var entries []ocispec.Descriptor
	for _, image := range images {
		entries = append(entries, layout.Manifest(image))
	}
	return layout.Files(entries...)
}

// Docker returns the files that "docker save" writes, with each layer passed
// through pack and repeated layers as links.
func Docker(pack func([]byte) []byte, images ...Image) []File {
	type entry struct {
		Config           string
		RepoTags, Layers []string
	}
	var files []File
	var entries []entry
	first := map[digest.Digest]string{}
	for _, image := range images {
		saved := entry{Config: digest.FromBytes(image.Config()).Encoded() + ".json", RepoTags: []string{image.Name}}
		files = append(files, File{Name: saved.Config, Content: image.Config()})
		for _, layer := range image.Layers {
			file := File{Name: fmt.Sprint(len(files), "/layer.tar")}
			if earlier, ok := first[digest.FromBytes(layer)]; ok {
				file.Link = "../" + earlier
			} else {
				file.Content, first[digest.FromBytes(layer)] = pack(layer), file.Name
			}
			files, saved.Layers = append(files, file), append(saved.Layers, file.Name)
		}
		entries = append(entries, saved)
	}
	return append(files, File{Name: "manifest.json", Content: must(json.Marshal(entries))})
}

// Tar packs files.
func Tar(files ...File) []byte {
	var packed bytes.Buffer
	writer := tar.NewWriter(&packed)
	for _, file := range files {
		header := &tar.Header{Name: file.Name, Mode: 0o755, Size: int64(len(file.Content)), Linkname: file.Link}
		if file.Link != "" {
			header.Typeflag = tar.TypeSymlink
		}
		must(0, writer.WriteHeader(header))
		must(writer.Write(file.Content))
	}
	must(0, writer.Close())
	return packed.Bytes()
}

// Gzip compresses.
func Gzip(plain []byte) []byte {
	return compress(plain, func(to io.Writer) io.WriteCloser { return gzip.NewWriter(to) })
}

// Zstd compresses.
func Zstd(plain []byte) []byte {
	return compress(plain, func(to io.Writer) io.WriteCloser { return must(zstd.NewWriter(to)) })
}

func compress(plain []byte, with func(io.Writer) io.WriteCloser) []byte {
	var packed bytes.Buffer
	writer := with(&packed)
	must(writer.Write(plain))
	must(0, writer.Close())
	return packed.Bytes()
}

// Write stores files as a folder, or as the kind of archive that path ends in.
func Write(t testing.TB, path string, files []File) {
	t.Helper()
	switch {
	case strings.HasSuffix(path, ".tar"):
		WriteFile(t, path, Tar(files...))
	case strings.HasSuffix(path, ".gz"):
		WriteFile(t, path, Gzip(Tar(files...)))
	case strings.HasSuffix(path, ".zst"):
		WriteFile(t, path, Zstd(Tar(files...)))
	default:
		for _, file := range files {
			WriteFile(t, filepath.Join(path, file.Name), file.Content)
		}
	}
}

// WriteFile replaces a file in one step, and dates it as a reproducible build does.
func WriteFile(t testing.TB, path string, content []byte) {
	t.Helper()
	staged := filepath.Join(filepath.Dir(path), ".staged")
	for _, err := range []error{
		os.MkdirAll(filepath.Dir(path), 0o755),
		os.WriteFile(staged, content, 0o644),
		os.Chtimes(staged, time.Unix(0, 0), time.Unix(0, 0)),
		os.Rename(staged, path),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
}

// must is for what only fails on a mistake in this package.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

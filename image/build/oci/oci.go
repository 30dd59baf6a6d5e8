// Package oci assembles container images from files, with no registry.
package oci

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path"
	"runtime"

	"github.com/klauspost/compress/gzip"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// nameAnnotation is where containerd looks for an image's full name.
const nameAnnotation = "io.containerd.image.name"

// Image is a container image.
type Image struct {
	Name string
	// Arch is empty for this machine's.
	Arch string
	// Aliases are further names for the same image.
	Aliases    []string
	Entrypoint string
	// User is empty for root.
	User string
	// Layers, lowest first.
	Layers []tree.Tree
}

// WriteArchive writes the image as an OCI archive. Its layers are gzipped, as
// a registry would serve them. The same image gives the same bytes.
func (img Image) WriteArchive(w io.Writer) error {
	archive := layout{tree.Tree{}}
	manifest, err := img.addManifest(archive)
	if err != nil {
		return err
	}
	var named []v1.Descriptor
	for _, name := range append([]string{img.Name}, img.Aliases...) {
		manifest.Annotations = map[string]string{nameAnnotation: name}
		named = append(named, manifest)
	}
	index, indexErr := json.Marshal(v1.Index{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: v1.MediaTypeImageIndex, Manifests: named,
	})
	version, versionErr := json.Marshal(v1.ImageLayout{Version: v1.ImageLayoutVersion})
	if err := errors.Join(indexErr, versionErr); err != nil {
		return err
	}
	archive.Text("/"+v1.ImageIndexFile, string(index))
	archive.Text("/"+v1.ImageLayoutFile, string(version))
	return archive.WriteTar(w)
}

func (img Image) addManifest(archive layout) (v1.Descriptor, error) {
	config := v1.Image{
		Platform: v1.Platform{OS: "linux", Architecture: cmp.Or(img.Arch, runtime.GOARCH)},
		Config: v1.ImageConfig{
			User: img.User, Env: []string{"PATH=/usr/local/bin:/usr/sbin:/usr/bin"}, Entrypoint: []string{img.Entrypoint},
		},
		RootFS: v1.RootFS{Type: "layers"},
	}
	manifest := v1.Manifest{Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: v1.MediaTypeImageManifest}
	for _, files := range img.Layers {
		var compressed bytes.Buffer
		zipper, plain := gzip.NewWriter(&compressed), digest.SHA256.Digester()
		if err := errors.Join(files.WriteTar(io.MultiWriter(zipper, plain.Hash())), zipper.Close()); err != nil {
			return v1.Descriptor{}, err
		}
		config.RootFS.DiffIDs = append(config.RootFS.DiffIDs, plain.Digest())
		manifest.Layers = append(manifest.Layers, archive.addBlob(v1.MediaTypeImageLayerGzip, compressed.Bytes()))
	}
	encoded, err := json.Marshal(config)
	if err != nil {
		return v1.Descriptor{}, err
	}
	manifest.Config = archive.addBlob(v1.MediaTypeImageConfig, encoded)
	if encoded, err = json.Marshal(manifest); err != nil {
		return v1.Descriptor{}, err
	}
	return archive.addBlob(v1.MediaTypeImageManifest, encoded), nil
}

// layout is an OCI image layout in the making.
type layout struct{ tree.Tree }

func (l layout) addBlob(mediaType string, content []byte) v1.Descriptor {
	sum := digest.FromBytes(content)
	l.Text(path.Join("/", v1.ImageBlobsDir, sum.Algorithm().String(), sum.Encoded()), string(content))
	return v1.Descriptor{MediaType: mediaType, Digest: sum, Size: int64(len(content))}
}

// AgentArchive is where a device carries the control agent's image.
const AgentArchive = wellknown.ImagesDir + "/keelson-agent.tar"

// WriteAgent makes the archive of the control agent's image, which contains the program alone.
func WriteAgent(file, program, arch string) error {
	const entrypoint = "/keelson-agent"
	files := tree.Tree{}
	files.Program(entrypoint, program)
	archive, err := os.Create(file)
	if err != nil {
		return err
	}
	image := Image{
		Name: wellknown.AgentImage, Arch: arch, Entrypoint: entrypoint, User: "65532:65532", Layers: []tree.Tree{files},
	}
	return errors.Join(image.WriteArchive(archive), archive.Close())
}

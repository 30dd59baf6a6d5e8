package oci

import (
	"archive/tar"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/klauspost/compress/zstd"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"keelson.dev/keelson/sdk/private/appbundle"
	"keelson.dev/keelson/sdk/private/textfile"
)

// qemuUser is the one as which KubeVirt and CDI read a disk.
const qemuUser = 107

// Disk is the image that KubeVirt calls a containerDisk, and that CDI imports: one file, alone in /disk.
type Disk struct {
	Name, Arch string
	// File is a machine's disk, raw or qcow2.
	File string
}

// AddTo writes the image's blobs into an OCI layout, without holding the disk in memory.
// The same disk gives the same bytes.
func (d Disk) AddTo(ctx context.Context, layout string) (appbundle.Image, error) {
	info, err := os.Stat(d.File)
	switch {
	case err != nil:
		return appbundle.Image{}, err
	case !info.Mode().IsRegular() || info.Size() == 0:
		return appbundle.Image{}, fmt.Errorf("%s is empty, or no file; give a raw or qcow2 disk", d.File)
	case textfile.IsLFSPointer(d.File):
		return appbundle.Image{}, fmt.Errorf("%s: %w", d.File, textfile.ErrLFSPointer)
	}
	blobs, plain := filepath.Join(layout, appbundle.BlobsDir), digest.SHA256.Digester()
	layer, layerErr := writeBlob(blobs, v1.MediaTypeImageLayerZstd, func(out io.Writer) error {
		encoder, err := zstd.NewWriter(out)
		if err != nil {
			return err
		}
		return errors.Join(d.writeLayer(ctx, io.MultiWriter(encoder, plain.Hash()), info.Size()), encoder.Close())
	})
	config, configErr := writeBlob(blobs, v1.MediaTypeImageConfig, asJSON(v1.Image{
		Platform: v1.Platform{OS: "linux", Architecture: d.Arch},
		RootFS:   v1.RootFS{Type: "layers", DiffIDs: []digest.Digest{plain.Digest()}},
	}))
	manifest, manifestErr := writeBlob(blobs, v1.MediaTypeImageManifest, asJSON(v1.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2}, MediaType: v1.MediaTypeImageManifest,
		Config: config, Layers: []v1.Descriptor{layer},
	}))
	if err := errors.Join(layerErr, configErr, manifestErr); err != nil {
		return appbundle.Image{}, err
	}
	image := appbundle.Image{Name: d.Name, MediaType: manifest.MediaType, Unpacked: info.Size()}
	for _, blob := range []v1.Descriptor{manifest, config, layer} {
		image.Blobs = append(image.Blobs, appbundle.Blob{Size: blob.Size, SHA256: blob.Digest.Encoded()})
	}
	return image, nil
}

func (d Disk) writeLayer(ctx context.Context, out io.Writer, size int64) error {
	file, err := os.Open(d.File)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	defer context.AfterFunc(ctx, func() { _ = file.Close() })() // which ends the copy
	layer := tar.NewWriter(out)
	for _, header := range []tar.Header{
		{Name: "disk/", Typeflag: tar.TypeDir, Mode: 0o755}, {Name: "disk/disk.img", Size: size, Mode: 0o444},
	} {
		header.Uid, header.Gid = qemuUser, qemuUser
		if err := layer.WriteHeader(&header); err != nil {
			return err
		}
	}
	if _, err := io.CopyN(layer, file, size); err != nil {
		return errors.Join(ctx.Err(), err)
	}
	return layer.Close()
}

func asJSON[T any](value T) func(io.Writer) error {
	return func(out io.Writer) error { return json.NewEncoder(out).Encode(value) }
}

// writeBlob stores what fill writes under its digest.
func writeBlob(dir, mediaType string, fill func(io.Writer) error) (v1.Descriptor, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return v1.Descriptor{}, err
	}
	file, err := os.CreateTemp(dir, ".blob-")
	if err != nil {
		return v1.Descriptor{}, err
	}
	sum := digest.SHA256.Digester()
	fillErr := fill(io.MultiWriter(file, sum.Hash()))
	size, seekErr := file.Seek(0, io.SeekCurrent)
	if err := errors.Join(fillErr, seekErr, file.Close()); err != nil {
		return v1.Descriptor{}, err
	}
	blob := v1.Descriptor{MediaType: mediaType, Digest: sum.Digest(), Size: size}
	return blob, os.Rename(file.Name(), filepath.Join(dir, blob.Digest.Encoded()))
}

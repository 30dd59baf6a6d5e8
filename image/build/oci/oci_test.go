package oci_test

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"io"
	"testing"

	"github.com/opencontainers/go-digest"
	v1 "github.com/opencontainers/image-spec/specs-go/v1"

	"keelson.dev/keelson/image/build/oci"
	"keelson.dev/keelson/image/internal/tree"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func untar(t *testing.T, archive []byte) map[string][]byte {
	t.Helper()
	files, r := map[string][]byte{}, tar.NewReader(bytes.NewReader(archive))
	for {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		must(t, err)
		files[header.Name], err = io.ReadAll(r)
		must(t, err)
	}
}

func TestArchiveIsConsistentAndRepeatable(t *testing.T) {
	layer := tree.Tree{}
	layer.Text("/bin/app", "code")
	layer.Text("/etc/app", "settings")
	image := oci.Image{Name: "example.com/app:1", Entrypoint: "/bin/app", Layers: []tree.Tree{layer}}
	var first, second bytes.Buffer
	must(t, errors.Join(image.WriteArchive(&first), image.WriteArchive(&second)))
	if !bytes.Equal(first.Bytes(), second.Bytes()) {
		t.Error("two archives of one image differ")
	}

	files := untar(t, first.Bytes())
	blob := func(d v1.Descriptor) []byte {
		content := files["blobs/sha256/"+d.Digest.Encoded()]
		if digest.FromBytes(content) != d.Digest || int64(len(content)) != d.Size {
			t.Fatalf("the blob of %+v does not match it", d)
		}
		return content
	}
	var (
		index    v1.Index
		manifest v1.Manifest
		config   v1.Image
	)
	must(t, json.Unmarshal(files["index.json"], &index))
	must(t, json.Unmarshal(blob(index.Manifests[0]), &manifest))
	must(t, json.Unmarshal(blob(manifest.Config), &config))
	unzipper, err := gzip.NewReader(bytes.NewReader(blob(manifest.Layers[0])))
	must(t, err)
	plain, err := io.ReadAll(unzipper)
	must(t, err)

	if name := index.Manifests[0].Annotations["io.containerd.image.name"]; name != image.Name {
		t.Errorf("the image is named %q, want %q", name, image.Name)
	}
	if config.RootFS.DiffIDs[0] != digest.FromBytes(plain) || string(untar(t, plain)["bin/app"]) != "code" {
		t.Error("the layer is not what the config says it is")
	}
}

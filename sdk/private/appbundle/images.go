package appbundle

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

const (
	// nameAnnotation is where containerd looks for an image's full name.
	nameAnnotation = "io.containerd.image.name"
	sha256Prefix   = "sha256:"
	// BlobsDir is where an OCI layout keeps its blobs.
	BlobsDir = "blobs/sha256"
	// IndexFile lists an OCI layout's images.
	IndexFile = "index.json"
)

var validImageName = regexp.MustCompile(`^[\w.:-]+/[\w./-]+(:[\w.-]+|@sha256:[0-9a-f]{64})$`)

// Image is a container image, for one architecture.
type Image struct {
	// Name is as [FullName] spells it.
	Name string `json:"name"`
	// MediaType and Platform belong to the first of Blobs, which is the image's index or manifest.
	MediaType string          `json:"mediaType"`
	Platform  json.RawMessage `json:"platform,omitempty"`
	Blobs     []Blob          `json:"blobs"`
	// Unpacked is the size of its files, where that is known.
	Unpacked int64 `json:"unpacked,omitempty"`
}

// Digest is the one that a registry would give the image.
func (i Image) Digest() string { return sha256Prefix + i.Blobs[0].SHA256 }

// DigestName is REPOSITORY@DIGEST, which no other image can have.
func (i Image) DigestName() string {
	repository, _ := splitName(i.Name)
	return repository + "@" + i.Digest()
}

// splitName returns the repository and what follows it: a digest, or else a tag, with its separator.
func splitName(name string) (repository, version string) {
	repository, digest, byDigest := strings.Cut(name, "@")
	if at := strings.LastIndex(repository, ":"); at > strings.LastIndex(repository, "/") {
		repository, version = repository[:at], repository[at:]
	}
	if byDigest {
		version = "@" + digest
	}
	return repository, version
}

// FullName spells a reference as containerd does. The library for that would cost every plugin's process memory.
func FullName(reference string) string {
	repository, version := splitName(reference)
	if version == "" {
		version = ":latest"
	}
	registry, rest, hasPath := strings.Cut(repository, "/")
	switch {
	case registry == "index.docker.io" && hasPath:
		registry = "docker.io"
	case !hasPath || (!strings.ContainsAny(registry, ".:") && registry != "localhost"):
		registry, rest = "docker.io", repository
	}
	if registry == "docker.io" && !strings.Contains(rest, "/") {
		rest = "library/" + rest
	}
	return registry + "/" + rest + version
}

// descriptor is OCI's.
type descriptor struct {
	MediaType   string            `json:"mediaType"`
	Digest      string            `json:"digest"`
	Size        int64             `json:"size"`
	Platform    json.RawMessage   `json:"platform,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// document is an OCI index or manifest.
type document struct {
	SchemaVersion int          `json:"schemaVersion"`
	Manifests     []descriptor `json:"manifests"`
	Config        *descriptor  `json:"config,omitempty"`
	Layers        []descriptor `json:"layers,omitempty"`
}

// Index returns the [IndexFile] of a layout with these images. Each has its digest name, and with tags its own too.
func Index(images []Image, tags bool) ([]byte, error) {
	index := document{SchemaVersion: 2, Manifests: []descriptor{}}
	for _, image := range images {
		names := []string{image.DigestName()}
		if tags && !strings.Contains(image.Name, "@") {
			names = append(names, image.Name)
		}
		for _, name := range names {
			index.Manifests = append(index.Manifests, descriptor{
				MediaType: image.MediaType, Digest: image.Digest(), Size: image.Blobs[0].Size, Platform: image.Platform,
				Annotations: map[string]string{nameAnnotation: name},
			})
		}
	}
	return json.Marshal(index)
}

// ReadLayout returns those of the named images that an OCI layout from the image builder has, in its order.
func ReadLayout(dir string, names []string) (images []Image, _ error) {
	index, err := readDocument(filepath.Join(dir, IndexFile))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range index.Manifests {
		image := Image{Name: entry.Annotations[nameAnnotation], MediaType: entry.MediaType, Platform: entry.Platform}
		if !slices.Contains(names, image.Name) {
			continue
		}
		if image.Blobs, err = blobsOf(dir, entry); err != nil {
			return nil, fmt.Errorf("image %s: %w", image.Name, err)
		}
		images = append(images, image)
	}
	return images, err
}

// blobsOf passes over an index's other platforms, which the layout lacks.
func blobsOf(dir string, entry descriptor) ([]Blob, error) {
	own := blobOf(entry)
	found, err := readDocument(filepath.Join(dir, BlobsDir, own.SHA256))
	if err != nil {
		return nil, err
	}
	blobs := []Blob{own}
	for _, child := range found.Manifests {
		below, err := blobsOf(dir, child)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		blobs = append(blobs, below...)
	}
	if found.Config != nil {
		blobs = append(blobs, blobOf(*found.Config))
	}
	for _, layer := range found.Layers {
		blobs = append(blobs, blobOf(layer))
	}
	return blobs, nil
}

func blobOf(d descriptor) Blob {
	return Blob{Size: d.Size, SHA256: strings.TrimPrefix(d.Digest, sha256Prefix)}
}

func readDocument(file string) (found document, _ error) {
	text, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(text, &found)
	}
	return found, err
}

// NamedImages lists the images that components wait for, and those that their objects name outside pod specs.
func NamedImages(components []sdk.Component) (references []string) {
	for _, c := range components {
		references = append(references, c.Images...)
		for _, mention := range manifest.Mentions(c.Objects) {
			references = append(references, mention.Image)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(references)))
}

package archive

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/containerd/platforms"
	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

const dockerManifestFile = "manifest.json"

type dockerEntry struct {
	Config   string
	RepoTags []string
	Layers   []string
}

func dockerContents(from members, platform platforms.Matcher) (*contents, error) {
	entries, err := readJSON[[]dockerEntry](from, dockerManifestFile)
	if err != nil {
		return nil, err
	}
	found := &contents{}
	for _, entry := range entries {
		image, err := dockerImage(from, entry, platform)
		if err = found.add(image, err, entry.RepoTags...); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// dockerImage makes up the manifest that "docker save" leaves out. It depends
// on the archive alone, so that the image has the same digest at every boot.
func dockerImage(from members, entry dockerEntry, platform platforms.Matcher) (Image, error) {
	config, err := read(from, entry.Config)
	if err != nil {
		return Image{}, err
	}
	image := Image{Config: newDocument(ocispec.MediaTypeImageConfig, config)}
	if named, ok := digestInName(entry.Config); ok && named != image.Config.Descriptor.Digest {
		return image, fmt.Errorf("%s does not match its digest", entry.Config)
	}
	if image.Layers, err = layersOf(image, len(entry.Layers), platform); err != nil {
		return image, err
	}
	manifest := ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageManifest,
		Config:    image.Config.Descriptor,
	}
	for i, name := range entry.Layers {
		if image.Layers[i], err = dockerLayer(from, name, image.Layers[i].DiffID); err != nil {
			return image, err
		}
		manifest.Layers = append(manifest.Layers, image.Layers[i].Descriptor)
	}
	content, err := json.Marshal(manifest)
	image.Manifest = newDocument(manifest.MediaType, content)
	return image, err
}

func newDocument(mediaType string, content []byte) Document {
	return Document{
		Descriptor: ocispec.Descriptor{MediaType: mediaType, Digest: digest.FromBytes(content), Size: int64(len(content))},
		Content:    content,
	}
}

func dockerLayer(from members, name string, diffID digest.Digest) (Layer, error) {
	found, err := from.find(name)
	if err != nil {
		return Layer{}, err
	}
	facts := found.layer
	if found.open != nil {
		body, err := found.open()
		if err != nil {
			return Layer{}, err
		}
		defer func() { _ = body.Close() }()
		if facts, err = examineLayer(found.name, bufio.NewReader(body)); err != nil {
			return Layer{}, err
		}
	}
	descriptor := ocispec.Descriptor{MediaType: ocispec.MediaTypeImageLayer, Digest: diffID, Size: found.size}
	if facts.format.Compressed() {
		descriptor.MediaType += "+" + string(facts.format)
		descriptor.Digest = facts.digest
	}
	return Layer{Descriptor: descriptor, DiffID: diffID, Member: found.name, Offset: found.offset}, nil
}

// layerFacts is what a Docker archive does not say of a layer.
type layerFacts struct {
	format Format
	// digest is set for a compressed layer; a plain one's is its DiffID.
	digest digest.Digest
}

// examineLayer hashes only a compressed layer that is not named for its digest.
// The import verifies every digest anyway.
func examineLayer(name string, body *bufio.Reader) (layerFacts, error) {
	head, err := body.Peek(headSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return layerFacts{}, err
	}
	facts := layerFacts{format: formatOf(head)}
	if !facts.format.Compressed() {
		return facts, nil
	}
	if named, ok := digestInName(name); ok {
		facts.digest = named
		return facts, nil
	}
	facts.digest, err = digest.FromReader(body)
	return facts, err
}

// digestInName knows HEX.json, HEX.tar.gz, sha256:HEX and blobs/sha256/HEX.
func digestInName(name string) (digest.Digest, bool) {
	hex := strings.TrimSuffix(strings.TrimSuffix(path.Base(name), ".json"), ".tar.gz")
	named := digest.NewDigestFromEncoded(digest.SHA256, strings.TrimPrefix(hex, "sha256:"))
	return named, named.Validate() == nil
}

package archive

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"github.com/containerd/platforms"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// errForeign says that an image is not carried for the wanted platform.
var errForeign = errors.New("another platform")

type contents struct {
	images  []Image
	foreign []string
}

// add takes the outcome of looking for one image.
func (c *contents) add(image Image, err error, refs ...string) error {
	if err != nil && !errors.Is(err, errForeign) {
		return err
	}
	names, nameErr := spellings(refs...)
	if err != nil {
		c.foreign = append(c.foreign, names...)
	} else {
		image.Names = names
		c.images = append(c.images, image)
	}
	return nameErr
}

func (c *contents) named() bool {
	return len(c.foreign) > 0 || slices.ContainsFunc(c.images, func(i Image) bool { return len(i.Names) > 0 })
}

// resolve prefers the OCI index, which keeps the digests that a registry gave.
func resolve(from members, platform platforms.MatchComparer) (*contents, error) {
	_, indexErr := from.find(ocispec.ImageIndexFile)
	_, dockerErr := from.find(dockerManifestFile)
	if !errors.Is(indexErr, errAbsent) {
		found, err := (&ociReader{from: from, platform: platform}).contents()
		if err != nil || found.named() || dockerErr != nil {
			return found, err
		}
	}
	if errors.Is(dockerErr, errAbsent) {
		return nil, errors.New("it has neither an index.json nor a manifest.json, so it is no image archive")
	}
	return dockerContents(from, platform)
}

func decode[T any](name string, content []byte) (T, error) {
	var value T
	if err := json.Unmarshal(content, &value); err != nil {
		return value, fmt.Errorf("%s is not valid: %w", name, err)
	}
	return value, nil
}

func readJSON[T any](from members, name string) (T, error) {
	content, err := read(from, name)
	if err != nil {
		var none T
		return none, err
	}
	return decode[T](name, content)
}

// imageConfig leaves out the dates and such that builders fill in loosely.
type imageConfig struct {
	ocispec.Platform
	RootFS ocispec.RootFS `json:"rootfs"`
}

// layersOf returns an image's layers with only their DiffID set.
func layersOf(image Image, count int, platform platforms.Matcher) ([]Layer, error) {
	name := "config " + image.Config.Descriptor.Digest.String()
	parsed, err := decode[imageConfig](name, image.Config.Content)
	switch {
	case err != nil:
		return nil, err
	case image.Platform == nil && !platform.Match(platforms.Normalize(parsed.Platform)):
		return nil, errForeign
	case len(parsed.RootFS.DiffIDs) != count:
		return nil, fmt.Errorf("%s lists %d layers and its manifest %d", name, len(parsed.RootFS.DiffIDs), count)
	}
	layers := make([]Layer, count)
	for i, diffID := range parsed.RootFS.DiffIDs {
		if err := diffID.Validate(); err != nil {
			return nil, fmt.Errorf("%s: layer %q: %w", name, diffID, err)
		}
		layers[i].DiffID = diffID
	}
	return layers, nil
}

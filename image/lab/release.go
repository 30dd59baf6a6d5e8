package lab

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"

	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/sdk/upgrade"
)

// Release builds an image as [Lab.Up] would, and returns what a node's slot
// must contain to boot it, padded to at least size bytes.
func Release(ctx context.Context, c *cache.Cache, spec Spec, size int) (upgrade.Release, io.ReadSeeker, error) {
	if spec.Root != "" {
		return upgrade.Release{}, nil, errors.New("a lab release is made of layers in the cache, so it cannot have a --root")
	}
	image, err := buildLayers(ctx, c, spec)
	if err != nil {
		return upgrade.Release{}, nil, err
	}
	root, err := json.Marshal(image)
	if err != nil {
		return upgrade.Release{}, nil, err
	}
	root = append(root, bytes.Repeat([]byte{'\n'}, max(0, size-len(root)))...)
	for _, layer := range slices.Backward(image.Layers) {
		if release, err := upgrade.ReadRelease(filepath.Join(layer, upgrade.ReleaseFile)); !errors.Is(err, os.ErrNotExist) {
			return release, bytes.NewReader(root), err
		}
	}
	return upgrade.Release{}, nil, errors.New("the image has no " + upgrade.ReleaseFile)
}

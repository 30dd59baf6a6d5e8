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

	"keelson.dev/keelson/image/build"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/lab/machine"
	"keelson.dev/keelson/sdk/upgrade"
)

// Release builds an image as [Lab.Up] would, and returns what a node's slot
// must hold to boot it, padded to at least size bytes.
func Release(ctx context.Context, c *cache.Cache, spec osimage.Spec, size int) (upgrade.Release, io.ReadSeeker, error) {
	if spec.Root != "" {
		return upgrade.Release{}, nil, errors.New("a lab release is made of layers in the cache, so it cannot have a --root")
	}
	image, err := build.ForLab(ctx, c, spec, adapt)
	if err != nil {
		return upgrade.Release{}, nil, err
	}
	root, err := json.Marshal(machine.Root{Layers: image.Layers, Persistent: image.Persistent})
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

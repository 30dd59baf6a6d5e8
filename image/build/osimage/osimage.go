// Package osimage puts together a device's read-only root: as one archive, or as
// a stack of layers that are each cached by their content.
package osimage

import (
	"context"
	"os"
	"path/filepath"

	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/internal/tree"
)

// Image is a root filesystem.
type Image struct {
	// Layers are folders in overlayfs format, lowest first.
	Layers []string `json:"layers"`
	// Persistent lists the folders that belong on the writable disk.
	Persistent []string `json:"persistent"`
}

// Machine returns the files that adapt an image to the machine that runs it.
// base is the folder that holds the Debian root.
type Machine func(init Init, engine, base string) (tree.Tree, error)

// Stack lays each set of files over the root in base, and then takes away the
// paths in remove. It needs root.
func Stack(ctx context.Context, c *cache.Cache, base string, layers []tree.Tree, remove []string) (image Image, err error) {
	image.Layers = []string{base}
	for _, files := range layers {
		if image, err = image.stack(ctx, c, files); err != nil {
			return Image{}, err
		}
	}
	removals, err := image.removals(remove)
	if err != nil {
		return Image{}, err
	}
	return image.stack(ctx, c, removals)
}

// stack returns the image with files laid over it.
func (img Image) stack(ctx context.Context, c *cache.Cache, files tree.Tree) (Image, error) {
	if len(files) == 0 {
		return img, nil
	}
	files, err := img.fit(files)
	if err != nil {
		return Image{}, err
	}
	digest, err := files.Digest(ctx, c)
	if err != nil {
		return Image{}, err
	}
	dir, err := c.Get(ctx, cache.Entry{Key: cache.Key("layers/files", digest), Fill: func(_ context.Context, dir string) error {
		// Other users may not enter, since a layer may hold a board's secrets.
		if err := os.Chmod(dir, 0o700); err != nil {
			return err
		}
		return files.WriteDir(filepath.Join(dir, "root"))
	}})
	return Image{Layers: append(img.Layers, filepath.Join(dir, "root"))}, err
}

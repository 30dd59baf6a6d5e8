package lab

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"keelson.dev/keelson/image/build"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/image/lab/machine"
)

// largeFile is the size from which a board's file goes in a layer of its own.
const largeFile = 20 << 20

// buildLayers builds the root of a node in namespaces: that of `keelson-image build`, less
// the kernel and what else hardware needs, as layers that are cached one by one.
func buildLayers(ctx context.Context, c *cache.Cache, spec Spec) (machine.Root, error) {
	b, err := newBuilder(c, spec)
	if err != nil {
		return machine.Root{}, err
	}
	defer b.Close()
	base := spec.Root
	if base == "" {
		if base, err = b.collect(ctx, spec.Checkout, build.DebianRequest(b.Settings)); err != nil {
			return machine.Root{}, err
		}
	} else if _, err := os.Stat(base + "/usr"); err != nil {
		return machine.Root{}, fmt.Errorf("%s is not a root: it has no usr; "+
			"give the folder that an image was unpacked in", base)
	}
	adaptation, err := adapt(spec.Init, b.engine(base), base)
	if err != nil {
		return machine.Root{}, err
	}
	large := takeLarge(b.Parts.Board)
	parts := b.Parts.InOrder()
	parts = slices.Insert(parts, len(parts)-1, tree.Merge(b.RootFolders(), adaptation), large)
	layers, err := stack(ctx, c, base, parts, spec.Remove)
	return machine.Root{Layers: layers, Persistent: append(osimage.PersistentPaths(), b.Settings.OS.Persistent...)}, err
}

// takeLarge moves large files to a layer of their own, which nodes share though their configs differ.
func takeLarge(files tree.Tree) tree.Tree {
	large := tree.Tree{}
	for name, node := range files {
		if info, err := os.Stat(node.Source); err == nil && node.Mode.IsRegular() && info.Size() > largeFile {
			large[name] = node
			delete(files, name)
		}
	}
	return large
}

// stack lays each set of files over the root in base, and then takes away the paths in remove.
func stack(ctx context.Context, c *cache.Cache, base string, parts []tree.Tree, remove []string) (osimage.Root, error) {
	root := osimage.Root{base}
	for _, files := range parts {
		var err error
		if root, err = addLayer(ctx, c, root, files); err != nil {
			return nil, err
		}
	}
	whiteouts := tree.Tree{}
	for _, name := range remove {
		dest, err := root.Removable(name, nil)
		if err != nil {
			return nil, err
		}
		whiteouts.Hide(dest)
	}
	return addLayer(ctx, c, root, whiteouts)
}

func addLayer(ctx context.Context, c *cache.Cache, root osimage.Root, files tree.Tree) (osimage.Root, error) {
	if len(files) == 0 {
		return root, nil
	}
	files, err := root.Fit(files)
	if err != nil {
		return nil, err
	}
	digest, err := files.Digest(ctx, c)
	if err != nil {
		return nil, err
	}
	dir, err := c.Get(ctx, cache.Entry{
		Key: cache.Key("layers/files", digest),
		Fill: func(_ context.Context, dir string) error {
			// Other users may not enter, since a layer may contain a board's secrets.
			if err := os.Chmod(dir, 0o700); err != nil {
				return err
			}
			return files.WriteDir(filepath.Join(dir, "root"))
		},
	})
	return append(root, filepath.Join(dir, "root")), err
}

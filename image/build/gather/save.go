package gather

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/platforms"
	"github.com/opencontainers/go-digest"

	"keelson.dev/keelson/image/build/output"
	"keelson.dev/keelson/image/internal/tree"
)

// Save gives the folder dir an OCI archive of each image that it does not have
// yet. Each file is whole or absent, and one image's failure does not stop the others.
func Save(ctx context.Context, opts Options, refs []string, dir string) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	// A board may name the folder among its archives, and an outdated file there must not stop its own replacement.
	folder, _ := os.Stat(dir) // nil is the same as no file
	opts.Archives = slices.DeleteFunc(slices.Clone(opts.Archives), func(path string) bool {
		info, _ := os.Stat(path)
		return os.SameFile(info, folder)
	})
	g, err := newGatherer(ctx, opts, refs)
	if err != nil {
		return err
	}
	saved, err := scanArchives(ctx, []string{dir}, g.registry.platform)
	if err != nil {
		return err
	}
	_, err = forEach(ctx, g.names, func(name string) (found, error) {
		if image, ok, _ := saved.find(name, g.pin(name)); ok && slices.Contains(image.Names, name) {
			return image, nil
		}
		image, err := g.find(ctx, name)
		if err != nil {
			return image, err
		}
		return image, g.save(ctx, image, filepath.Join(dir, fileName(name, platforms.Format(g.registry.platform))))
	})
	return err
}

// fileName can be read, and its checksum keeps "a/b" and "a_b" apart.
func fileName(name, platform string) string {
	const longest = 160
	flatten := strings.NewReplacer("/", "_", ":", "_", "@", "_")
	readable := flatten.Replace(name[max(0, len(name)-longest):] + "/" + platform)
	return strings.TrimLeft(readable, ".") + "-" + digest.FromString(name).Encoded()[:8] + ".tar"
}

func (g *gatherer) save(ctx context.Context, image found, path string) error {
	scratch, err := g.registry.cache.Scratch()
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }() // the cache sweeps up what stays
	layout, files := filepath.Join(scratch, "layout"), tree.Tree{}
	if _, err := writeLayout(ctx, layout, []found{image}); err != nil {
		return err
	}
	if err := files.Copy("/", layout); err != nil {
		return err
	}
	file, err := output.Create(path)
	if err != nil {
		return err
	}
	defer file.Discard()
	if err := errors.Join(files.WriteTar(file), ctx.Err()); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	if err := file.Commit(0o644); err != nil {
		return err
	}
	g.registry.cache.Note("wrote " + path)
	return nil
}

package build

import (
	"context"
	"os"

	"keelson.dev/keelson/image/build/gather"
	"keelson.dev/keelson/image/build/lockfile"
	"keelson.dev/keelson/image/internal/cache"
)

// Pull saves the container images that a build would carry as archives in dir.
// It keeps to the images' pins where the lock file has them, and writes none.
func Pull(ctx context.Context, c *cache.Cache, opts Options, dir string) error {
	// First, since the board may name it among its archives.
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	b, lock, err := start(c, opts)
	if err != nil {
		return err
	}
	defer b.Close()
	if err := b.validate(ctx, opts); err != nil {
		return err
	}
	if err := b.addOlderVersions(ctx); err != nil {
		return err
	}
	names, err := b.ImageNames()
	if err != nil {
		return err
	}
	options := b.GatherOptions()
	options.Pins = b.imagePins(lock)
	return gather.Save(ctx, options, names, dir)
}

// imagePins returns the container images' pins, for whichever format the lock file has the board.
func (b *Builder) imagePins(lock lockfile.File) (digests map[string]string) {
	for _, format := range []Format{Overlay, Disk} {
		if pins := lock[Target(b.Settings, format)]; pins != nil {
			digests = pins.Of(lockfile.Image).Digests()
		}
	}
	return digests
}

package build

import (
	"context"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/host/services/images/archive"
	"keelson.dev/keelson/image/build/gather"
	"keelson.dev/keelson/image/build/lockfile"
	"keelson.dev/keelson/image/build/osimage"
)

const layoutPath = osimage.ArchiveDir + "/board"

// gathered is an OCI layout, and the digest and size of each image in it.
type gathered struct {
	dir   string
	Pins  map[string]string
	Sizes map[string]int64
}

// imageNames returns the images to carry, normalised.
func (b *builder) imageNames(needed []string) ([]string, error) {
	refs := slices.Concat(needed, b.settings.Images.Extra)
	b.likely = slices.DeleteFunc(b.likely, func(l gather.Likely) bool { return slices.Contains(refs, l.Image) })
	for _, likely := range b.likely {
		refs = append(refs, likely.Image)
	}
	var names []string
	for _, ref := range refs {
		name, err := archive.Normalize(ref)
		if err != nil {
			if err := b.tolerate(err); err != nil {
				return nil, err
			}
		} else if !b.omits(name) && !b.omits(ref) {
			names = append(names, name)
		}
	}
	b.needed = union(names)
	return slices.Clone(b.needed), nil
}

func (b *builder) omits(image string) bool {
	return slices.ContainsFunc(b.settings.Images.Omit, func(pattern string) bool { return matches(pattern, image) })
}

// matches takes "*" for any text, slashes too.
func matches(pattern, name string) bool {
	return regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$").MatchString(name)
}

func (b *builder) gatherOptions() gather.Options {
	return gather.Options{
		Cache: b.cache, Platform: "linux/" + b.settings.Arch, Offline: b.offline, Likely: b.likely,
		Archives: b.settings.Images.Archives, Mirrors: b.settings.Images.Mirrors, Pins: b.pins.Of(lockfile.Image).Digests(),
	}
}

func (b *builder) gatherImages(ctx context.Context, n needs) error {
	names, err := b.imageNames(n.images)
	if err != nil || len(names) == 0 {
		return err
	}
	options := b.gatherOptions()
	var unpinned []string
	for _, name := range names {
		if b.pins != nil && options.Pins[name] == "" {
			unpinned = append(unpinned, "image "+name+" is not pinned")
		}
	}
	if err := b.stale(unpinned); err != nil {
		return err
	}
	found := gathered{dir: filepath.Join(b.scratch, "images")}
	if found.Pins, found.Sizes, err = gather.Images(ctx, options, names, found.dir); err != nil {
		return err
	}
	return b.addImages(found)
}

func (b *builder) addImages(found gathered) error {
	b.images = found
	for name, digest := range found.Pins {
		b.inputs = append(b.inputs, lockfile.Input{Kind: lockfile.Image, Name: name, Digest: digest})
	}
	defer b.parts.images.Publish()
	return b.parts.images.Copy(layoutPath, found.dir)
}

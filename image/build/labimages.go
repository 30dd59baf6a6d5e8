package build

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/image/build/gather"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/internal/tree"
)

// gatherForLab asks a registry only for an image that the lock file pins. The
// assembled archives stand in for the others, as far as they go.
func (b *builder) gatherForLab(ctx context.Context, n needs, assembled map[string]string) error {
	b.parts.images[path.Join(osimage.ArchiveDir, osimage.ArchiveName(osimage.ProbeImage))] = tree.Node{Mode: 0o644, Source: assembled[osimage.ProbeImage]}
	if !n.complete {
		n.images = union(n.images, slices.Collect(maps.Keys(assembled)))
	}
	names, err := b.imageNames(n.images)
	if err != nil {
		return err
	}
	options := b.gatherOptions()
	names = slices.DeleteFunc(b.notAdded(ctx, options.Platform, names), func(name string) bool { return name == osimage.ProbeImage })
	missing, err := gather.Missing(ctx, options.Platform, options.Archives, names)
	if err != nil {
		return err
	}
	var absent []string
	for _, name := range missing {
		switch {
		case options.Pins[name] != "":
		case assembled[name] != "":
			options.Archives = append(slices.Clip(options.Archives), assembled[name])
		default:
			absent = append(absent, name)
		}
	}
	if len(absent) > 0 {
		b.cache.Note("the node lacks these images until `keelson-image lock` pins them, or an archive has them: " + strings.Join(absent, ", "))
	}
	if names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(absent, name) }); len(names) == 0 {
		return nil
	}
	found, err := b.gatherOnce(ctx, options, names)
	if err != nil {
		return err
	}
	return b.addImages(found)
}

// assembleSteps adds to the stock the images of each step, given by version.
func (b *builder) assembleSteps(ctx context.Context, images map[string][]string, stock labStock) error {
	for _, version := range slices.Sorted(maps.Keys(images)) {
		paths, err := b.stepPrograms(ctx, version, b.settings.Arch, staticPodPrograms()...)
		if err != nil {
			return err
		}
		archives, err := osimage.AssembleImages(ctx, b.cache, paths, stock.base, images[version])
		if err != nil {
			return err
		}
		maps.Copy(stock.assembled, archives)
	}
	return nil
}

// notAdded leaves out the images in archives that the board puts on the node
// itself. One that cannot be read is the node's to report.
func (b *builder) notAdded(ctx context.Context, platform string, names []string) []string {
	for dest, node := range b.parts.board.Below(osimage.ArchiveDir) {
		archive := node.Source
		if path.Base(dest) == "index.json" {
			archive, dest = filepath.Dir(archive), path.Dir(dest)
		}
		if node.Source != "" && path.Dir(dest) == osimage.ArchiveDir {
			if missing, err := gather.Missing(ctx, platform, []string{archive}, names); err == nil {
				names = missing
			}
		}
	}
	return names
}

// gatherOnce may keep the layout, since a pin or an archive settles every image.
func (b *builder) gatherOnce(ctx context.Context, options gather.Options, names []string) (found gathered, err error) {
	archives := tree.Tree{}
	for i, archive := range options.Archives {
		if err := archives.Copy(fmt.Sprint("/", i), archive); err != nil {
			return found, err
		}
	}
	digest, err := archives.Digest(ctx, b.cache)
	if err != nil {
		return found, err
	}
	const layout, contents = "layout", "contents.json"
	dir, err := b.cache.Get(ctx, cache.Entry{
		Key: cache.Key("containers/layout", append([]string{digest, options.Platform, fmt.Sprint(options.Pins)}, names...)...),
		Fill: func(ctx context.Context, dir string) (err error) {
			if found.Pins, found.Sizes, err = gather.Images(ctx, options, names, filepath.Join(dir, layout)); err != nil {
				return err
			}
			text, err := json.Marshal(found)
			if err != nil {
				return err
			}
			return os.WriteFile(filepath.Join(dir, contents), text, 0o644)
		},
	})
	if err != nil {
		return found, err
	}
	text, err := os.ReadFile(filepath.Join(dir, contents))
	if err != nil {
		return found, err
	}
	found.dir = filepath.Join(dir, layout)
	err = json.Unmarshal(text, &found)
	return found, err
}

package lab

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

	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/image/build"
	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/build/debian"
	"keelson.dev/keelson/image/build/gather"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/build/programs"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/image/lab/labimages"
)

// baseSystem is what every node starts from, whatever its board.
type baseSystem struct {
	// root is the folder in which packages are installed.
	root     string
	packages []debian.Package
	// archives has the file of each assembled container image, by the image's name.
	archives map[string]string
}

// getBaseSystem installs Debian, and assembles the container images from the named programs.
func getBaseSystem(
	ctx context.Context, c *cache.Cache, request debian.Request, options programs.Options, names []string,
) (s baseSystem, err error) {
	store, err := labimages.NewStore(c, options)
	if err != nil {
		return s, err
	}
	var paths programs.Paths
	group, groupCtx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		if s.packages, err = debian.ResolveOnce(groupCtx, c, request); err == nil {
			s.root, err = debian.Install(groupCtx, c, request, s.packages)
		}
		return err
	})
	group.Go(func() (err error) {
		paths, err = store.Get(groupCtx, names...)
		return err
	})
	if err := group.Wait(); err != nil {
		return s, err
	}
	s.archives, err = labimages.All(ctx, c, paths, s.root)
	return s, err
}

// Images returns a folder with an archive of each container image that the lab assembles.
func Images(ctx context.Context, c *cache.Cache, options programs.Options) (string, error) {
	settings := board.Defaults(board.Overrides{Arch: options.Arch})
	// runc is in no image, and for another architecture it would have to be downloaded.
	names := slices.DeleteFunc(labimages.ProgramNames(), func(name string) bool { return name == "runc" })
	system, err := getBaseSystem(ctx, c, build.DebianRequest(settings), options, names)
	if err != nil {
		return "", err
	}
	links := tree.Tree{}
	for name, archive := range system.archives {
		links.Link("/"+labimages.ArchiveName(name), archive)
	}
	dir, err := c.Get(ctx, cache.Entry{
		Key:  cache.Key("containers/links", slices.Sorted(maps.Values(system.archives))...),
		Fill: func(_ context.Context, dir string) error { return links.WriteDir(filepath.Join(dir, "images")) },
	})
	return filepath.Join(dir, "images"), err
}

// gatherImages asks a registry only for an image that the lock file pins. The
// assembled archives stand in for the others, as far as they go.
func (b builder) gatherImages(ctx context.Context, assembled map[string]string) error {
	probe := path.Join(osimage.ArchiveDir, labimages.ArchiveName(labimages.ProbeImage))
	b.Parts.Images[probe] = tree.Node{Mode: 0o644, Source: assembled[labimages.ProbeImage]}
	if !b.Needs.Complete {
		b.Needs.Images = slices.AppendSeq(b.Needs.Images, maps.Keys(assembled))
	}
	names, err := b.ImageNames()
	if err := b.noteFindings(err); err != nil {
		return err
	}
	options := b.GatherOptions()
	options.Pins = b.imagePins
	names = slices.DeleteFunc(names, func(name string) bool { return name == labimages.ProbeImage })
	names = b.notAdded(ctx, options.Platform, names)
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
		b.cache.Note("the node lacks these images until `keelson-image lock` pins them, " +
			"or an archive has them: " + strings.Join(absent, ", "))
	}
	names = slices.DeleteFunc(names, func(name string) bool { return slices.Contains(absent, name) })
	if len(names) == 0 {
		return nil
	}
	found, err := b.gatherOnce(ctx, options, names)
	if err != nil {
		return err
	}
	return b.AddImages(found)
}

// assembleOlderImages adds to the system's archives the static pods of each version that an upgrade passes through.
func (b builder) assembleOlderImages(ctx context.Context, system baseSystem) error {
	for _, version := range slices.Sorted(maps.Keys(b.Needs.OlderImages)) {
		paths, err := b.OlderPrograms(ctx, version, programs.StaticPods()...)
		if err != nil {
			return err
		}
		archives, err := labimages.Assemble(ctx, b.cache, paths, system.root, b.Needs.OlderImages[version])
		if err != nil {
			return err
		}
		maps.Copy(system.archives, archives)
	}
	return nil
}

// notAdded leaves out the images in archives that the board puts on the node
// itself. One that cannot be read is the node's to report.
func (b builder) notAdded(ctx context.Context, platform string, names []string) []string {
	for dest, node := range b.Parts.Board.Below(osimage.ArchiveDir) {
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
func (b builder) gatherOnce(
	ctx context.Context, options gather.Options, names []string,
) (found build.Layout, err error) {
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
	inputs := append([]string{digest, options.Platform, fmt.Sprint(options.Pins)}, names...)
	const layout, contents = "layout", "contents.json"
	dir, err := b.cache.Get(ctx, cache.Entry{
		Key: cache.Key("containers/layout", inputs...),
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
	found.Dir = filepath.Join(dir, layout)
	err = json.Unmarshal(text, &found)
	return found, err
}

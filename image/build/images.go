package build

import (
	"context"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/host/services/images/archive"
	"keelson.dev/keelson/image/build/gather"
	"keelson.dev/keelson/image/build/lockfile"
	"keelson.dev/keelson/image/build/oci"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/sdk/private/wellknown"
)

const layoutPath = osimage.ArchiveDir + "/board"

// Layout is an OCI layout, with the digest and size of each image in it as [gather.Images] returns them.
type Layout struct {
	Dir   string `json:"-"`
	Pins  map[string]string
	Sizes map[string]int64
}

// ImageNames returns the container images to carry, normalised and sorted. It may also return [Findings].
func (b *Builder) ImageNames() ([]string, error) {
	refs := slices.Concat(b.Needs.Images, b.Settings.Images.Extra)
	b.likely = slices.DeleteFunc(b.likely, func(l gather.Likely) bool { return slices.Contains(refs, l.Image) })
	for _, likely := range b.likely {
		refs = append(refs, likely.Image)
	}
	var names []string
	var malformed []error
	for _, ref := range refs {
		if name, err := archive.Normalize(ref); err != nil {
			malformed = append(malformed, err)
		} else if !b.omits(name) && !b.omits(ref) {
			names = append(names, name)
		}
	}
	b.needed = union(names)
	return slices.Clone(b.needed), findings(malformed...)
}

func (b *Builder) omits(image string) bool {
	return slices.ContainsFunc(b.Settings.Images.Omit, func(pattern string) bool { return matches(pattern, image) })
}

// matches takes "*" for any text, slashes too.
func matches(pattern, name string) bool {
	return regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + "$").MatchString(name)
}

// GatherOptions says where the board's container images come from.
func (b *Builder) GatherOptions() gather.Options {
	return gather.Options{
		Cache: b.cache, Platform: "linux/" + b.Settings.Arch, Offline: b.offline, Likely: b.likely,
		Archives: b.Settings.Images.Archives, Mirrors: b.Settings.Images.Mirrors, Pins: b.pins.Of(lockfile.Image).Digests(),
	}
}

func (b *Builder) gatherImages(ctx context.Context) error {
	names, err := b.ImageNames()
	if err != nil || len(names) == 0 {
		return err
	}
	options := b.GatherOptions()
	var unpinned []string
	for _, name := range names {
		if b.pins != nil && b.moving == nil && options.Pins[name] == "" {
			unpinned = append(unpinned, "image "+name+" is not pinned")
		}
	}
	if err := b.stale(unpinned); err != nil {
		return err
	}
	found := Layout{Dir: filepath.Join(b.Scratch, "images")}
	if found.Pins, found.Sizes, err = gather.Images(ctx, options, names, found.Dir); err != nil {
		return err
	}
	return b.AddImages(found)
}

// AddImages adds the layout that the caller has gathered for ImageNames.
func (b *Builder) AddImages(found Layout) error {
	b.images = found
	for name, digest := range found.Pins {
		b.inputs = append(b.inputs, lockfile.Input{Kind: lockfile.Image, Name: name, Digest: digest})
	}
	defer b.Parts.Images.Publish()
	return b.Parts.Images.Copy(layoutPath, found.Dir)
}

// agentSource is a release's archive of the control agent's image, or else a checkout's program.
type agentSource struct{ archive, program string }

// addAgent carries the one image that is Keelson's own, if a component names it, and takes it out of Needs.
func (b *Builder) addAgent(ctx context.Context) error {
	at := slices.Index(b.Needs.Images, wellknown.AgentImage)
	if at < 0 || b.omits(wellknown.AgentImage) {
		return nil
	}
	b.Needs.Images = slices.Delete(b.Needs.Images, at, at+1)
	if _, added := b.Parts.Keelson[oci.AgentArchive]; added {
		return nil
	}
	file := b.agent.archive
	if file == "" {
		if !exists(b.agent.program) {
			return fmt.Errorf("the board needs the image %s: run `make build` in Keelson's source, "+
				"or give a release that has %s", wellknown.AgentImage, oci.AgentArchive[1:])
		}
		file = filepath.Join(b.Scratch, path.Base(oci.AgentArchive))
		if err := oci.WriteAgent(file, b.agent.program, b.Settings.Arch); err != nil {
			return fmt.Errorf("make the image %s: %w", wellknown.AgentImage, err)
		}
	}
	b.Parts.Keelson[oci.AgentArchive] = tree.Node{Mode: 0o644, Source: file}
	return b.recordFile(ctx, lockfile.Input{Kind: lockfile.Keelson, Name: path.Base(oci.AgentArchive)}, file)
}

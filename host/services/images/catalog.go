package images

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"keelson.dev/keelson/host/services/images/archive"
	"keelson.dev/keelson/sdk"
)

// carried is an image in the folder, under one of its names.
type carried struct {
	archive.Image
	name string
	from *archive.Archive
}

// catalog is what the folder contained at one moment.
type catalog struct {
	dir      string
	archives []*archive.Archive
	byName   map[string]carried
	// unreadable has a sentence for each archive that could not be listed.
	unreadable []string
	// remarks are about archives that are readable but hardly as intended.
	remarks []string
	// absent says that there is no folder, which may yet be mounted.
	absent bool
}

// add takes archives in the order of their file names; the last one wins a name.
func (c *catalog) add(from *archive.Archive) {
	c.archives = append(c.archives, from)
	named := false
	for _, image := range from.Images {
		for _, name := range image.Names {
			if earlier, ok := c.byName[name]; ok && earlier.Config.Descriptor.Digest != image.Config.Descriptor.Digest {
				c.remarks = append(c.remarks, fmt.Sprintf("%s and %s carry different images named %s; the second is used",
					earlier.from.Path, from.Path, name))
			}
			c.byName[name], named = carried{Image: image, name: name, from: from}, true
		}
	}
	if !named && len(from.Foreign) == 0 {
		c.remarks = append(c.remarks, from.Path+" gives no image a full name, so only a reference by digest can use it")
	}
}

// find takes a normalised name. One with a digest matches under any repository.
func (c *catalog) find(name string) (carried, bool) {
	if found, ok := c.byName[name]; ok {
		return found, true
	}
	_, wanted, byDigest := strings.Cut(name, "@")
	if !byDigest {
		return carried{}, false
	}
	for _, from := range c.archives {
		for _, image := range from.Images {
			if image, ok := image.At(digest.Digest(wanted)); ok {
				return carried{Image: image, name: name, from: from}, true
			}
		}
	}
	return carried{}, false
}

// carriedNames lists the names that the archives give, and those of others that they carry by digest.
func (c *catalog) carriedNames(others []string) []string {
	names := slices.AppendSeq(slices.Clone(others), maps.Keys(c.byName))
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool {
		_, ok := c.find(name)
		return !ok
	})
}

// complete reports whether a name that the catalog lacks is surely not carried.
func (c *catalog) complete() bool { return !c.absent && len(c.unreadable) == 0 }

func (c *catalog) missing(names []string) error {
	text := fmt.Sprintf("image %s is missing: no archive in %s carries it", names[0], c.dir)
	// Pulling is poor advice for a typo in the name: it may get someone else's image.
	if similar := archive.Similar(names[0], c.archives); len(similar) > 0 {
		text += ", only " + strings.Join(similar, " and ") + "; correct the name, or add an archive"
	} else {
		text += "; add one, or set images.pull = true"
	}
	var notes []string
	if len(names) > 1 {
		notes = append(notes, "also missing: "+strings.Join(names[1:], ", "))
	}
	for _, from := range c.archives {
		if slices.Contains(from.Foreign, names[0]) {
			notes = append(notes, from.Path+" has it for another platform only")
		}
	}
	if notes = append(notes, c.unreadable...); len(notes) > 0 {
		text += " (" + strings.Join(notes, "; ") + ")"
	}
	return sdk.Permanent(errors.New(text))
}

// normalize keeps the order of refs, and drops repeats.
func normalize(refs []string) ([]string, error) {
	var names []string
	for _, ref := range refs {
		name, err := archive.Normalize(ref)
		if err != nil {
			return nil, sdk.Permanent(err)
		}
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names, nil
}

// validNames leaves a bad reference to the component that has it to report.
func validNames(refs []string) []string {
	var names []string
	for _, ref := range refs {
		name, _ := normalize([]string{ref})
		names = append(names, name...)
	}
	return names
}

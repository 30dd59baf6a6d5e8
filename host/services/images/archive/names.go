package archive

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/distribution/reference"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

const containerdNameAnnotation = "io.containerd.image.name"

// Normalize spells a reference as containerd's CRI looks it up: "busybox" is
// "docker.io/library/busybox:latest", and a digest replaces a tag.
func Normalize(ref string) (string, error) {
	named, err := reference.ParseDockerRef(ref)
	if err != nil {
		return "", fmt.Errorf("%q is not an image name: %w", ref, err)
	}
	return named.String(), nil
}

// spellings returns the names that a reference in an archive gives its image:
// two, if it has both a tag and a digest.
func spellings(refs ...string) ([]string, error) {
	var names []string
	for _, ref := range refs {
		name, err := Normalize(ref)
		if err != nil {
			return nil, err
		}
		names = append(names, name)
		tagged, _, hasDigest := strings.Cut(ref, "@")
		if hasDigest && strings.LastIndex(tagged, ":") > strings.LastIndex(tagged, "/") {
			if name, err = Normalize(tagged); err == nil {
				names = append(names, name)
			}
		}
	}
	return names, nil
}

// annotatedName is empty for an entry that has only a bare tag, such as "1.2".
func annotatedName(entry ocispec.Descriptor) string {
	if name := entry.Annotations[containerdNameAnnotation]; name != "" {
		return name
	}
	if name := entry.Annotations[ocispec.AnnotationRefName]; strings.ContainsAny(name, "/:@") {
		return name
	}
	return ""
}

// shownSimilar keeps a message to a line or two.
const shownSimilar = 3

// Similar returns a few names in the archives that may be meant by a normalised
// name that none has: the same image and tag elsewhere, then other tags of it.
func Similar(name string, archives []*Archive) []string {
	var elsewhere, otherTags []string
	for _, from := range archives {
		for _, image := range from.Images {
			for _, other := range image.Names {
				switch {
				case other == name:
				case path.Base(other) == path.Base(name):
					elsewhere = append(elsewhere, other)
				case repositoryOf(other) == repositoryOf(name):
					otherTags = append(otherTags, other)
				}
			}
		}
	}
	slices.Sort(elsewhere)
	slices.Sort(otherTags)
	similar := slices.Compact(append(elsewhere, otherTags...))
	return similar[:min(len(similar), shownSimilar)]
}

func repositoryOf(name string) string {
	name, _, _ = strings.Cut(name, "@")
	base, _, _ := strings.Cut(path.Base(name), ":")
	return path.Join(path.Dir(name), base)
}

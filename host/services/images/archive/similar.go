package archive

import (
	"path"
	"slices"
	"strings"
)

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

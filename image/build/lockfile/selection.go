package lockfile

import (
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/host/services/images/archive"
)

// Selection names the inputs whose pins may move.
type Selection []string

// Has reports whether one of the names is the input's.
func (s Selection) Has(in Input) bool { return slices.ContainsFunc(s, in.isCalled) }

// isCalled also takes the input's kind, its add-on's name, and an image as a manifest would spell it.
func (in Input) isCalled(name string) bool {
	if name == in.Name || name == string(in.Kind) {
		return true
	}
	switch in.Kind {
	case Manifest: // longhorn/longhorn.yaml
		return strings.HasPrefix(in.Name, name+"/")
	case Borrowed: // charts.broker.values.0
		table, rest, _ := strings.Cut(in.Name, ".")
		return table != "files" && strings.HasPrefix(rest+".", name+".")
	case Image:
		full, err := archive.Normalize(name)
		if err != nil || strings.HasSuffix(name, ":latest") {
			return err == nil && full == in.Name
		}
		repository := strings.TrimSuffix(full, ":latest") // without a tag, it names every one
		return full == in.Name || strings.HasPrefix(in.Name, repository+":") || strings.HasPrefix(in.Name, repository+"@")
	}
	return false
}

// Unknown returns the names that none of the inputs has.
func (s Selection) Unknown(inputs Inputs) []string {
	return slices.DeleteFunc(slices.Clone(s), func(name string) bool {
		return slices.ContainsFunc(inputs, Selection{name}.Has)
	})
}

// Has reports whether an input of that kind and name is pinned.
func (in Inputs) Has(input Input) bool { return slices.ContainsFunc(in, input.is) }

func (in Input) is(other Input) bool { return in.Kind == other.Kind && in.Name == other.Name }

// Changes says how the next pins differ from these, a line for each.
func (in Inputs) Changes(next Inputs) (lines []string) {
	for _, input := range next.Sorted() {
		if at := slices.IndexFunc(in, input.is); at < 0 {
			lines = append(lines, fmt.Sprintf("added %s %s %s", input.Kind, input.Name, input.label()))
		} else if old := in[at]; old.Digest != input.Digest {
			lines = append(lines, fmt.Sprintf("moved %s %s from %s to %s", input.Kind, input.Name, old.label(), input.label()))
		}
	}
	for _, input := range in.Sorted() {
		if !next.Has(input) {
			lines = append(lines, fmt.Sprintf("dropped %s %s", input.Kind, input.Name))
		}
	}
	return lines
}

func (in Input) label() string {
	if in.Version != "" {
		return in.Version
	}
	return fmt.Sprintf("%.19s", in.Digest)
}

package manifest

import (
	"bytes"
	"regexp"

	"go.yaml.in/yaml/v3"

	"keelson.dev/keelson/sdk/private/settings"
)

// The limits on input. The Prometheus operator, a large manifest, is 4.6 MB.
const (
	// MaxFolderSize limits all the files of a folder together, and what their aliases expand to.
	MaxFolderSize = 32 * settings.MiB
	// MaxFileSize limits one file. A rendered chart may be a whole folder in one.
	MaxFileSize = MaxFolderSize
	// MaxValues limits the values in a folder, counting those that aliases repeat.
	MaxValues = 1_000_000
	// maxDepth limits the nesting of values.
	maxDepth = 100
	// MaxFolderDepth limits the nesting of folders.
	MaxFolderDepth = 8
)

// Aliases may expand a folder to freeExpansion plus maxExpansion times its size,
// so that small files cannot fill a device's memory, however many there are.
const (
	freeExpansion = 1 << 20
	maxExpansion  = 20
	// valueSize is what a value takes beside its text.
	valueSize = 16
)

// usage is how much of the limits a folder has used.
type usage struct {
	// read is the size of the files, and text that of their keys and values.
	read, text, values int
}

func (u *usage) expandsTooFar() bool {
	return u.text > int(MaxFolderSize) || u.text+valueSize*u.values > freeExpansion+maxExpansion*u.read
}

func (u *usage) exceeded() bool { return u.values > MaxValues || u.expandsTooFar() }

// count follows aliases, and stops at a limit before any value has been made.
func (u *usage) count(from source, depth int) error {
	node := from.node
	if node.Kind == yaml.AliasNode {
		return u.count(from.child(node.Alias), depth)
	}
	u.text += len(node.Value)
	if node.Kind == yaml.MappingNode {
		u.values += len(node.Content) / 2
	} else {
		u.values += len(node.Content)
	}
	switch {
	case depth > maxDepth:
		return from.at().errorf("values are nested deeper than the limit of %d", maxDepth)
	case u.expandsTooFar():
		return from.at().errorf("aliases expand the manifests beyond %d times their size, or %s; use fewer",
			maxExpansion, MaxFolderSize)
	case u.values > MaxValues:
		return from.at().errorf("the manifests pass the limit of %d values here; split the folder", MaxValues)
	}
	for _, child := range node.Content {
		if err := u.count(from.child(child), depth+1); err != nil {
			return err
		}
	}
	return nil
}

var (
	blockStart      = regexp.MustCompile(`[:-] +[|>][-+\d]*\s*(#.*)?\s*$`)
	quotedOrComment = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|'[^']*'|#.*`)
)

// tooManyValues estimates a document's values by its lines and commas, as its
// syntax tree alone could fill a device's memory.
func tooManyValues(text []byte) bool {
	comma := []byte(",")
	if bytes.Count(text, comma)+bytes.Count(text, []byte("\n")) <= MaxValues {
		return false
	}
	values, blockIndent := 0, len(text)
	for line := range bytes.Lines(text) {
		indent := len(line) - len(bytes.TrimLeft(line, " "))
		if indent > blockIndent || len(bytes.TrimSpace(line)) == 0 {
			continue
		}
		if blockIndent = len(text); bytes.ContainsAny(line, "|>") && blockStart.Match(line) {
			blockIndent = indent
		}
		if bytes.ContainsAny(line, `"'#`) {
			line = quotedOrComment.ReplaceAll(line, nil)
		}
		if values += max(1, bytes.Count(line, comma)); values > MaxValues {
			return true
		}
	}
	return false
}

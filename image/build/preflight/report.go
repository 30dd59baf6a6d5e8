package preflight

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/textfile"
)

// maxReported keeps one mistake that a chart repeats from filling the screen.
const maxReported = 50

// report words refusals as "file:line: object: field: message".
func (ch *checker) report(refusals []refusal) error {
	var lines []string
	folders := map[string][]document{}
	for _, r := range refusals {
		addon := ch.board.Addons[r.Addon]
		if _, read := folders[addon.Dir]; !read && addon.Dir != "" {
			folders[addon.Dir] = readDocuments(ch.board.Root, addon.Dir)
		}
		object := addon.Objects[r.Object].Clone()
		line := fmt.Sprintf("%s: %s%s", object.Ref(), spell(object, r.Path), r.Message)
		if place := findPlace(folders[addon.Dir], object, r.Path); place != "" {
			line = place + ": " + line
		} else {
			line = ch.board.Config.Locate(addon.Key, sdk.Problems{{Message: line}}).Error()
		}
		if addon.Draft {
			ch.cache.Note("unless its plugin completes this on the device, it will be refused: " + line)
		} else if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	if len(lines) > maxReported {
		lines = append(lines[:maxReported], fmt.Sprintf("and %d more refusals", len(lines)-maxReported))
	}
	if len(lines) == 0 {
		return nil
	}
	return errors.New(strings.Join(lines, "\n"))
}

// spell returns "spec.ports[0].port: ".
func spell(object sdk.Object, path []string) string {
	var text strings.Builder
	for i, step := range path {
		if _, isList := valueAt(object, path[:i]).([]any); isList {
			text.WriteString("[" + step + "]")
		} else {
			text.WriteString("." + step)
		}
	}
	if len(path) == 0 {
		return ""
	}
	return strings.TrimPrefix(text.String(), ".") + ": "
}

// document is an object as it is written.
type document struct {
	file string
	node *yaml.Node
}

// readDocuments passes over what it cannot read: the plugin has read the same files, and reported that.
func readDocuments(root, dir string) (documents []document) {
	fsys := os.DirFS(filepath.Join(root, dir))
	_ = fs.WalkDir(fsys, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || (name != "." && textfile.Leftover(entry.Name())) {
			if entry != nil && entry.IsDir() {
				return fs.SkipDir
			}
			return nil
		}
		if wanted, _ := textfile.Wanted(entry.Name(), nil, ".yaml", ".yml", ".json"); !wanted {
			return nil
		}
		data, _ := fs.ReadFile(fsys, name)
		text, _ := textfile.Decode(name, data)
		for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
			var top yaml.Node
			if decoder.Decode(&top) != nil || len(top.Content) == 0 {
				return nil
			}
			documents = append(documents, document{path.Join(dir, name), top.Content[0]})
			if _, items := child(top.Content[0], "items"); items != nil {
				for _, item := range items.Content {
					documents = append(documents, document{path.Join(dir, name), item})
				}
			}
		}
	})
	return documents
}

// findPlace returns "file:line", or "" for an object that is in no document.
func findPlace(documents []document, object sdk.Object, path []string) string {
	ref := object.Ref()
	// A patch may have set the namespace, and the items of a typed list have no kind.
	for _, exact := range []bool{true, false} {
		for _, d := range documents {
			kind, namespace := textAt(d.node, "kind"), textAt(d.node, "metadata", "namespace")
			if textAt(d.node, "metadata", "name") != ref.Name || (kind != ref.Kind && (exact || kind != "")) ||
				(exact && (namespace != ref.Namespace || textAt(d.node, "apiVersion") != ref.APIVersion)) {
				continue
			}
			node, line := d.node, d.node.Line
			for _, step := range path {
				at, next := child(node, step)
				if next == nil {
					break
				}
				node, line = next, at
			}
			return fmt.Sprintf("%s:%d", d.file, line)
		}
	}
	return ""
}

func textAt(node *yaml.Node, path ...string) string {
	for _, key := range path {
		if _, node = child(node, key); node == nil {
			return ""
		}
	}
	return node.Value
}

// child returns the value of a key or an index, and the line that names it.
func child(node *yaml.Node, step string) (line int, value *yaml.Node) {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	if i, err := strconv.Atoi(step); node.Kind == yaml.SequenceNode && err == nil && i < len(node.Content) {
		return node.Content[i].Line, node.Content[i]
	}
	for i := 0; node.Kind == yaml.MappingNode && i < len(node.Content); i += 2 {
		if node.Content[i].Value == step {
			return node.Content[i].Line, node.Content[i+1]
		}
	}
	return 0, nil
}

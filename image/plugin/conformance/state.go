package conformance

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

// state describes what is on a device, by name. It may contain secrets: show only names.
type state map[string]string

// files describes each file under root. With times, writing the same bytes
// again is a change too.
func files(root string, times bool) state {
	found := state{}
	_ = filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
		if err != nil || path == root {
			return nil //nolint:nilerr // what cannot be read shows as gone
		}
		var content []byte
		if info.Mode().IsRegular() {
			content, _ = os.ReadFile(path)
		}
		link, _ := os.Readlink(path)
		description := fmt.Sprint(info.Mode(), sdk.Fingerprint(content), link)
		if times && !info.IsDir() {
			description += info.ModTime().String()
		}
		found[path[len(root):]] = description
		return nil
	})
	return found
}

// differences names what is not the same in both.
func (s state) differences(other state) []string {
	all := maps.Clone(s)
	maps.Copy(all, other)
	return slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(name string) bool {
		return s.has(name) == other.has(name) && s[name] == other[name]
	})
}

func (s state) has(name string) bool {
	_, found := s[name]
	return found
}

// some keeps a list short enough for one line.
func some(names []string) string {
	const most = 4
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}

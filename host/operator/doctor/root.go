package doctor

import (
	"os"
	"path"
	"path/filepath"
	"slices"

	"github.com/containerd/continuity/fs"
)

// root is a folder that stands for "/". Its absolute links stay inside it.
type root string

// follow returns the device path that name leads to, which need not exist.
func (r root) follow(name string) string {
	file, err := fs.RootPath(string(r), name)
	if err == nil {
		file, err = filepath.Rel(string(r), file)
	}
	if err != nil {
		return name // a loop of links, or a folder that this user may not enter
	}
	return path.Join("/", file)
}

// file returns where a device path is on this machine.
func (r root) file(name string) string { return filepath.Join(string(r), r.follow(name)) }

func (r root) has(name string) bool {
	_, err := os.Stat(r.file(name))
	return err == nil
}

// read returns nothing for a file that cannot be read.
func (r root) read(name string) string {
	content, _ := os.ReadFile(r.file(name))
	return string(content)
}

// list returns the device paths of the entries of dirs whose names match a pattern.
func (r root) list(pattern string, dirs ...string) []string {
	var names []string
	for _, dir := range dirs {
		entries, _ := os.ReadDir(r.file(dir)) // most of them are optional
		for _, entry := range entries {
			if matches, _ := path.Match(pattern, entry.Name()); !matches {
				continue
			}
			if name := path.Join(r.follow(dir), entry.Name()); !slices.Contains(names, name) { // /lib may be /usr/lib
				names = append(names, name)
			}
		}
	}
	return names
}

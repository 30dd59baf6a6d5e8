package tree

import (
	"maps"
	"os"
	"strings"
)

// Epoch dates whatever must have a plausible time and no real one: 2025-01-01.
const Epoch = 1735689600

// Size adds up the bytes of the tree's regular files.
func (t Tree) Size() (int64, error) {
	var total int64
	for _, node := range t {
		switch {
		case node.Source != "":
			info, err := os.Stat(node.Source)
			if err != nil {
				return 0, err
			}
			total += info.Size()
		case node.Mode.IsRegular():
			total += int64(len(node.Text))
		}
	}
	return total, nil
}

// Below returns the part of the tree that is inside dir.
func (t Tree) Below(dir string) Tree {
	part := maps.Clone(t)
	maps.DeleteFunc(part, func(name string, _ Node) bool { return !strings.HasPrefix(name, dir+"/") })
	return part
}

// Delete takes a path, and all inside it, out of the tree.
func (t Tree) Delete(name string) {
	maps.DeleteFunc(t, func(other string, _ Node) bool { return strings.HasPrefix(other+"/", name+"/") })
}

// Publish lets everyone read the tree's files, so that the umask of whoever
// made the sources leaves no trace.
func (t Tree) Publish() {
	for name, node := range t {
		if node.Mode.IsRegular() {
			node.Mode = 0o644 | (node.Mode&0o100>>6)*0o111
			t[name] = node
		}
	}
}

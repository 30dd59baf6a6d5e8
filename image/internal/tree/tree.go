// Package tree describes a set of files without making them, so that the set
// can be hashed first and written only if the cache does not have it.
package tree

import (
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk/private/textfile"
)

// Whiteout is the mode of a node that hides a path of the layers below.
const Whiteout = fs.ModeDevice | fs.ModeCharDevice

// Node is a file, a folder, a symbolic link or a whiteout. Root owns it.
type Node struct {
	Mode fs.FileMode
	// Source is the file on this machine that contains a regular file's content.
	Source string
	// Text is a link's target, or the content of a file with no Source.
	Text string
}

// Tree maps clean absolute paths to nodes. Parent folders may be left out.
type Tree map[string]Node

// Text adds a file with the given content.
func (t Tree) Text(dest, content string) { t[dest] = Node{Mode: 0o644, Text: content} }

// Program adds an executable copy of source.
func (t Tree) Program(dest, source string) { t[dest] = Node{Mode: 0o755, Source: source} }

// Link adds a symbolic link.
func (t Tree) Link(dest, target string) { t[dest] = Node{Mode: fs.ModeSymlink | 0o777, Text: target} }

// Dir adds a folder.
func (t Tree) Dir(dest string) { t[dest] = Node{Mode: fs.ModeDir | 0o755} }

// Hide takes dest away from the layers below.
func (t Tree) Hide(dest string) { t[dest] = Node{Mode: Whiteout} }

// Copy adds the file or folder at source. Links inside a folder stay links.
// Files keep their permissions, except that only root may write.
func (t Tree) Copy(dest, source string) error {
	source, err := filepath.EvalSymlinks(source)
	if err != nil {
		return err
	}
	return filepath.Walk(source, func(file string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		rel, err := filepath.Rel(source, file)
		if err != nil {
			return err
		}
		return t.copyOne(path.Join(dest, rel), file, info.Mode())
	})
}

func (t Tree) copyOne(dest, file string, mode fs.FileMode) error {
	switch mode.Type() {
	case 0:
		if textfile.IsLFSPointer(file) {
			return fmt.Errorf("%s: %w", file, textfile.ErrLFSPointer)
		}
		t[dest] = Node{Mode: mode.Perm() &^ 0o022, Source: file}
	case fs.ModeDir:
		t.Dir(dest)
	case fs.ModeSymlink:
		target, err := os.Readlink(file)
		if err != nil {
			return err
		}
		t.Link(dest, target)
	default:
		return fmt.Errorf("%s is not a file, a folder or a link, so it cannot go into an image", file)
	}
	return nil
}

// Complete returns the tree with every parent folder in it. It fails if a
// path lies below something that is not a folder.
func (t Tree) Complete() (Tree, error) {
	whole := maps.Clone(t)
	delete(whole, "/")
	for name := range t {
		for dir := path.Dir(name); dir != "/" && dir != "."; dir = path.Dir(dir) {
			if parent, ok := whole[dir]; !ok {
				whole.Dir(dir)
			} else if !parent.Mode.IsDir() {
				return nil, fmt.Errorf("%s cannot be in the image, because %s is not a folder there", name, dir)
			}
		}
	}
	return whole, nil
}

// Paths lists the tree with each folder before its content.
func (t Tree) Paths() []string { return slices.Sorted(maps.Keys(t)) }

func (n Node) open() (content io.ReadCloser, size int64, err error) {
	if n.Source == "" {
		return io.NopCloser(strings.NewReader(n.Text)), int64(len(n.Text)), nil
	}
	info, err := os.Stat(n.Source)
	if err != nil {
		return nil, 0, err
	}
	content, err = os.Open(n.Source)
	return content, info.Size(), err
}

// Merge returns a new tree with the nodes of all. Where two have a path, the later one wins.
func Merge(trees ...Tree) Tree {
	all := Tree{}
	for _, files := range trees {
		maps.Copy(all, files)
	}
	return all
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

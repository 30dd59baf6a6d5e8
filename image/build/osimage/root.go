package osimage

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/image/internal/tree"
)

// maxLinks is the kernel's own limit on links followed in one path.
const maxLinks = 40

// Root is a root filesystem on this machine: one folder, or several in overlayfs format, lowest first.
// Its methods follow links as the running system would, and so never lead out of it.
type Root []string

// File returns the file on this machine that name leads to.
func (r Root) File(name string) (string, error) {
	resolved, err := r.resolve(name)
	if err != nil {
		return "", err
	}
	file, _, found := r.lookup(resolved)
	if !found {
		return "", fmt.Errorf("the image has no %s", name)
	}
	return file, nil
}

// Removable checks a path that a user wants removed, and returns it with the links among its parents followed.
// The path must be in the root, or among the added files.
func (r Root) Removable(name string, added tree.Tree) (string, error) {
	if !path.IsAbs(name) || path.Clean(name) == "/" {
		return "", fmt.Errorf("cannot remove %q: give the absolute path of a file or folder in the image", name)
	}
	dest, err := r.resolveParent(path.Clean(name))
	if err == nil && !r.has(dest, added) {
		err = fmt.Errorf("cannot remove %s: the image has no such path", name)
	}
	return dest, err
}

func (r Root) has(name string, added tree.Tree) bool {
	_, _, found := r.lookup(name)
	_, isAdded := added[name]
	return found || isAdded
}

// lookup finds the topmost file at name, whose parents must not be links.
func (r Root) lookup(name string) (file string, mode fs.FileMode, found bool) {
	for _, layer := range slices.Backward(r) {
		file := filepath.Join(layer, name)
		if info, err := os.Lstat(file); err == nil {
			return file, info.Mode(), info.Mode().Type() != tree.Whiteout
		}
	}
	return "", 0, false
}

// resolve follows every link in name as the running image would.
func (r Root) resolve(name string) (string, error) {
	resolved, rest := "/", strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(resolved, rest[0])
		rest = rest[1:]
		file, mode, found := r.lookup(next)
		if !found || mode.Type() != fs.ModeSymlink {
			resolved = next
			continue
		}
		if links++; links > maxLinks {
			return "", fmt.Errorf("%s leads to a loop of links in the image", name)
		}
		target, err := os.Readlink(file)
		if err != nil {
			return "", err
		}
		if path.IsAbs(target) {
			resolved = "/"
		}
		rest = append(strings.Split(target, "/"), rest...)
	}
	return resolved, nil
}

// resolveParent is resolve for all but the last element.
func (r Root) resolveParent(name string) (string, error) {
	dir, err := r.resolve(path.Dir(name))
	return path.Join(dir, path.Base(name)), err
}

// Fit moves files to where the image's links point and keeps its folders'
// modes. Otherwise a layer with /lib/x in it would hide the link /lib.
func (r Root) Fit(files tree.Tree) (tree.Tree, error) {
	moved := tree.Tree{}
	for _, name := range files.Paths() {
		resolve := r.resolveParent
		if files[name].Mode.IsDir() {
			resolve = r.resolve
		}
		dest, err := resolve(name)
		if err != nil {
			return nil, err
		}
		moved[dest] = files[name]
	}
	whole, err := moved.Complete()
	if err != nil {
		return nil, err
	}
	for name, node := range whole {
		_, mode, found := r.lookup(name)
		switch {
		case !found || node.Mode.Type() == tree.Whiteout:
		case mode.IsDir() != node.Mode.IsDir():
			return nil, fmt.Errorf("cannot add %s: a file cannot replace a folder of the image, nor a folder a file; "+
				"end DEST with a slash to add into a folder", name)
		case mode.IsDir():
			whole[name] = tree.Node{Mode: mode}
		}
	}
	return whole, nil
}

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

// lookup finds the topmost file at name, whose parents must not be links.
func (img Image) lookup(name string) (file string, mode fs.FileMode, found bool) {
	for _, layer := range slices.Backward(img.Layers) {
		file := filepath.Join(layer, name)
		if info, err := os.Lstat(file); err == nil {
			return file, info.Mode(), info.Mode().Type() != tree.Whiteout
		}
	}
	return "", 0, false
}

// resolve follows every link in name as the running image would.
func (img Image) resolve(name string) (string, error) {
	resolved, rest := "/", strings.Split(name, "/")
	for links := 0; len(rest) > 0; {
		next := path.Join(resolved, rest[0])
		rest = rest[1:]
		file, mode, found := img.lookup(next)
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
func (img Image) resolveParent(name string) (string, error) {
	dir, err := img.resolve(path.Dir(name))
	return path.Join(dir, path.Base(name)), err
}

// fit moves files to where the image's links point and keeps its folders'
// modes. Otherwise a layer with /lib/x in it would hide the link /lib.
func (img Image) fit(files tree.Tree) (tree.Tree, error) {
	moved := tree.Tree{}
	for _, name := range files.Paths() {
		resolve := img.resolveParent
		if files[name].Mode.IsDir() {
			resolve = img.resolve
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
		_, mode, found := img.lookup(name)
		switch {
		case !found || node.Mode.Type() == tree.Whiteout:
		case mode.IsDir() != node.Mode.IsDir():
			return nil, fmt.Errorf("cannot add %s: a file cannot replace a folder of the image, nor a folder a file; end DEST with a slash to add into a folder", name)
		case mode.IsDir():
			whole[name] = tree.Node{Mode: mode}
		}
	}
	return whole, nil
}

// removals returns the layer that takes the named paths away.
func (img Image) removals(names []string) (tree.Tree, error) {
	files := tree.Tree{}
	for _, name := range names {
		if err := checkRemoval(name); err != nil {
			return nil, err
		}
		dest, err := img.resolveParent(path.Clean(name))
		if err != nil {
			return nil, err
		}
		if _, _, found := img.lookup(dest); !found {
			return nil, fmt.Errorf("cannot remove %s: the image has no such path", name)
		}
		files.Hide(dest)
	}
	return files, nil
}

func checkRemoval(name string) error {
	if !path.IsAbs(name) || path.Clean(name) == "/" {
		return fmt.Errorf("cannot remove %q: give the absolute path of a file or folder in the image", name)
	}
	return nil
}

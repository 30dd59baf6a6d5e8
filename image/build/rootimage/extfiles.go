package rootimage

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
)

// extListed is an entry of debugfs's "ls -p": the inode, the mode's type in octal, the name and the size.
var extListed = regexp.MustCompile(`(?m)^/([1-9]\d*)/(\d\d)\d{4}/-?\d+/-?\d+/([^/]+)/(\d*)/$`)

const extFolder, extRegular = "04", "10"

// ExtFiles returns by path the regular files below some folders of an ext2, ext3 or ext4, and none for
// another filesystem. It passes over links, and gives a file of more than maxSize bytes as empty.
func ExtFiles(ctx context.Context, file string, maxSize int, dirs ...string) (map[string]string, error) {
	file, err := filepath.Abs(file)
	if err != nil {
		return nil, err
	}
	if kind, err := identify(file); err != nil || kind.name != extName {
		return nil, err
	}
	w := extWalk{ext: ext(file), maxSize: maxSize, files: map[string]string{}, entered: map[string]bool{}}
	for _, dir := range dirs {
		text, err := w.ext.ask(ctx, "stat", dir)
		if inode := extInode.FindStringSubmatch(text); inode != nil && inode[1] == "directory" {
			err = errors.Join(err, w.folder(ctx, dir, dir))
		}
		if err != nil {
			return nil, err
		}
	}
	return w.files, nil
}

// extWalk asks by inode, since debugfs cannot be given every name. It checks what it
// gets, since debugfs has no exit code for what it cannot read.
type extWalk struct {
	ext     ext
	maxSize int
	files   map[string]string
	// entered ends a loop in a damaged filesystem.
	entered map[string]bool
}

func (w extWalk) folder(ctx context.Context, dir, inode string) error {
	listing, err := w.ext.ask(ctx, "ls -p", inode)
	if err != nil {
		return err
	}
	entries := extListed.FindAllStringSubmatch(listing, -1)
	if len(entries) == 0 { // even an empty one has "."
		return unreadable(dir)
	}
	for _, entry := range entries {
		inode, mode, name := "<"+entry[1]+">", entry[2], entry[3]
		switch size, _ := strconv.Atoi(entry[4]); {
		case mode == extRegular:
			err = w.file(ctx, path.Join(dir, name), inode, size)
		case mode == extFolder && name != "." && name != ".." && !w.entered[inode]:
			w.entered[inode] = true
			err = w.folder(ctx, path.Join(dir, name), inode)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (w extWalk) file(ctx context.Context, name, inode string, size int) error {
	if size > w.maxSize {
		w.files[name] = ""
		return nil
	}
	content, err := w.ext.read(ctx, inode)
	if err != nil || len(content) < size {
		return unreadable(name) // the error would quote the content
	}
	w.files[name] = content[:size]
	return nil
}

func unreadable(name string) error {
	return fmt.Errorf("debugfs cannot read its %s; if it is damaged, copy or build it again", name)
}

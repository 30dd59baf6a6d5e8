package rootimage

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os/exec"
	"path"
	"regexp"
	"strconv"
	"strings"

	"keelson.dev/keelson/image/internal/run"
)

// ext is the file of an ext2, ext3 or ext4.
type ext string

var (
	extInode = regexp.MustCompile(`(?s)Type: (\w+).*?Size: (\d+)`)
	extLink  = regexp.MustCompile(`Fast link dest: "(.*)"`)
)

func openExt(ctx context.Context, file string) (filesystem, error) {
	if _, err := ext(file).stat(ctx, "/"); err != nil {
		return nil, fmt.Errorf("debugfs, of e2fsprogs, cannot read it; if it is damaged, copy or build it again: %s",
			err.Error())
	}
	return ext(file), nil
}

// ask prints nothing for what is not there: debugfs has no exit code for that.
func (e ext) ask(ctx context.Context, command, name string) (string, error) {
	// /usr/sbin is not on every user's PATH.
	const script = `PATH=$PATH:/usr/sbin:/sbin exec debugfs -R "$0" "$1"`
	return run.Output(exec.CommandContext(ctx, "sh", "-c", script, command+` "`+name+`"`, string(e)))
}

func (e ext) stat(ctx context.Context, name string) (found entry, _ error) {
	text, err := e.ask(ctx, "stat", name)
	inode, link := extInode.FindStringSubmatch(text), extLink.FindStringSubmatch(text)
	switch {
	case err != nil || inode == nil:
		return found, cmp.Or(err, fs.ErrNotExist)
	case link != nil:
		found.target = link[1]
	case inode[1] == "symlink":
		text, err = e.read(ctx, name)
		found.target = strings.TrimSpace(text)
	default:
		found.regular = inode[1] == "regular"
		found.size, _ = strconv.Atoi(inode[2]) // it is all digits
	}
	return found, err
}

func (e ext) read(ctx context.Context, name string) (string, error) { return e.ask(ctx, "cat", name) }

// extListed is an entry of debugfs's "ls -p": the inode, the mode's type in octal, the name and the size.
var extListed = regexp.MustCompile(`(?m)^/([1-9]\d*)/(\d\d)\d{4}/-?\d+/-?\d+/([^/]+)/(\d*)/$`)

const extFolder, extRegular = "04", "10"

func (e ext) walk(ctx context.Context, dir string) ([]regularFile, error) {
	text, err := e.ask(ctx, "stat", dir)
	if inode := extInode.FindStringSubmatch(text); err != nil || inode == nil || inode[1] != "directory" {
		return nil, err
	}
	return e.walkInode(ctx, dir, dir, map[string]bool{})
}

// walkInode asks by inode, since debugfs cannot be given every name. entered ends a loop in a damaged filesystem.
func (e ext) walkInode(ctx context.Context, dir, inode string, entered map[string]bool) ([]regularFile, error) {
	listing, err := e.ask(ctx, "ls -p", inode)
	if err != nil {
		return nil, err
	}
	entries := extListed.FindAllStringSubmatch(listing, -1)
	if len(entries) == 0 { // even an empty folder has "."
		return nil, unreadable(dir)
	}
	var files []regularFile
	for _, entry := range entries {
		inode, mode, name := "<"+entry[1]+">", entry[2], entry[3]
		switch size, _ := strconv.Atoi(entry[4]); {
		case mode == extRegular:
			files = append(files, regularFile{path: path.Join(dir, name), id: inode, size: size})
		case mode == extFolder && name != "." && name != ".." && !entered[inode]:
			entered[inode] = true
			below, err := e.walkInode(ctx, path.Join(dir, name), inode, entered)
			if err != nil {
				return nil, err
			}
			files = append(files, below...)
		}
	}
	return files, nil
}

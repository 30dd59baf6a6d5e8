package rootimage

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os/exec"
	"regexp"
	"strings"

	"keelson.dev/keelson/image/internal/run"
)

// filesystem takes absolute paths that lead through no link.
type filesystem interface {
	// stat fails with [fs.ErrNotExist] for what is not there.
	stat(ctx context.Context, name string) (entry, error)
	read(ctx context.Context, name string) (string, error)
}

type entry struct {
	// target is set for a link.
	target string
	// filled means a regular file that is not empty.
	filled bool
}

type squashfs struct {
	file    string
	entries map[string]entry
}

// squashfsLine is of "unsquashfs -lln": the mode, owner, size, time and path.
var squashfsLine = regexp.MustCompile(`(?m)^([-dl])\S+ \S+ +(\d+) \S+ \S+ root(.*?)(?: -> (.*))?$`)

func openSquashfs(ctx context.Context, file string) (filesystem, error) {
	listing, err := run.Output(exec.CommandContext(ctx, "unsquashfs", "-lln", "-d", "root", file))
	if err != nil {
		return nil, fmt.Errorf("its files cannot be listed; if it is damaged, copy or build it again: %w", err)
	}
	s := squashfs{file, map[string]entry{}}
	for _, line := range squashfsLine.FindAllStringSubmatch(listing, -1) {
		s.entries[cmp.Or(line[3], "/")] = entry{target: line[4], filled: line[1] == "-" && line[2] != "0"}
	}
	return s, nil
}

func (s squashfs) stat(_ context.Context, name string) (entry, error) {
	found, exists := s.entries[name]
	if !exists {
		return found, fs.ErrNotExist
	}
	return found, nil
}

func (s squashfs) read(ctx context.Context, name string) (string, error) {
	return run.Output(exec.CommandContext(ctx, "unsquashfs", "-no-wildcards", "-cat", s.file, name))
}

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
func (e ext) ask(ctx context.Context, verb, name string) (string, error) {
	// /usr/sbin is not on every user's PATH.
	const script = `PATH=$PATH:/usr/sbin:/sbin exec debugfs -R "$0" "$1"`
	return run.Output(exec.CommandContext(ctx, "sh", "-c", script, verb+` "`+name+`"`, string(e)))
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
		found.filled = inode[1] == "regular" && inode[2] != "0"
	}
	return found, err
}

func (e ext) read(ctx context.Context, name string) (string, error) { return e.ask(ctx, "cat", name) }

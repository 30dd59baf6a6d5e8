package rootimage

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os/exec"
	"regexp"
	"strconv"
	"strings"

	"keelson.dev/keelson/image/internal/run"
)

// squashfs is read with unsquashfs.
type squashfs struct {
	file    string
	entries map[string]entry
}

// squashfsLine is of "unsquashfs -lln": the mode, owner, size, time and path.
var squashfsLine = regexp.MustCompile(`(?m)^([-dl])\S+ \S+ +(\d+) \S+ \S+ root(.*)$`)

func openSquashfs(ctx context.Context, file string) (filesystem, error) {
	listing, err := run.Output(exec.CommandContext(ctx, "unsquashfs", "-lln", "-d", "root", file))
	if err != nil {
		return nil, fmt.Errorf("its files cannot be listed; if it is damaged, copy or build it again: %w", err)
	}
	s := squashfs{file, map[string]entry{}}
	for _, line := range squashfsLine.FindAllStringSubmatch(listing, -1) {
		name, found := line[3], entry{regular: line[1] == "-"}
		if line[1] == "l" {
			name, found.target, _ = strings.Cut(name, " -> ")
		}
		found.size, _ = strconv.Atoi(line[2]) // it is all digits
		s.entries[cmp.Or(name, "/")] = found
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

func (s squashfs) walk(_ context.Context, dir string) (files []regularFile, _ error) {
	for name, found := range s.entries {
		if found.regular && strings.HasPrefix(name, dir+"/") {
			files = append(files, regularFile{path: name, id: name, size: found.size})
		}
	}
	return files, nil
}

package plugins

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/sdk/private/fileset"
)

// fileID changes whenever a file is replaced or written. A missing file's is zero.
type fileID struct {
	device, inode uint64
	size, changed int64
	mode          uint32
}

func identify(path string) fileID {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil {
		return fileID{}
	}
	return fileID{device: stat.Dev, inode: stat.Ino, size: stat.Size, changed: stat.Ctim.Nano(), mode: stat.Mode}
}

// checkExecutable says why the executable may not be run, in words that follow "plugin NAME".
func (p *Process) checkExecutable(file fileID) error {
	switch {
	case !validName.MatchString(p.name):
		return errors.New("needs a name of lower-case letters, digits and dashes")
	case file == fileID{}:
		return fmt.Errorf("is not installed: there is no file at %s", p.path)
	case file.mode&unix.S_IFMT != unix.S_IFREG || file.mode&0o111 == 0:
		return fmt.Errorf("cannot be run: %s is not an executable file; give it mode 0755", p.path)
	}
	if !p.supervisor.options.Workstation {
		if err := OnlyRootWrites(p.path); err != nil {
			return fmt.Errorf("is refused because it would run as root and %w", err)
		}
	}
	if p.limits.SHA256 == "" {
		return nil
	}
	sum, err := p.supervisor.checksums.of(p.path, file)
	if err != nil {
		return fmt.Errorf("cannot be checked against its pinned sha256: %w", err)
	}
	if !strings.EqualFold(sum, p.limits.SHA256) {
		return fmt.Errorf("is refused because its sha256 is %s and the board pins %s", sum, p.limits.SHA256)
	}
	return nil
}

// OnlyRootWrites checks a file and the folders that lead to it, through every link.
func OnlyRootWrites(path string) error {
	for ; ; path = filepath.Dir(path) {
		if err := checkEntry(path); err != nil || path == "/" {
			return err
		}
	}
}

func checkEntry(path string) error {
	var stat unix.Stat_t
	if err := unix.Lstat(path, &stat); err != nil {
		return &fs.PathError{Op: "cannot check", Path: path, Err: err}
	}
	kind := stat.Mode & unix.S_IFMT
	shared := stat.Mode&0o002 != 0 || (stat.Mode&0o020 != 0 && stat.Gid != 0)
	sticky := kind == unix.S_IFDIR && stat.Mode&unix.S_ISVTX != 0 // others cannot replace root's entries
	switch {
	case stat.Uid != 0:
		return fmt.Errorf("%s belongs to user %d; give it to root", path, stat.Uid)
	case kind == unix.S_IFLNK:
		return checkLink(path)
	case shared && !sticky:
		return fmt.Errorf("others can write to %s; run chmod go-w on it", path)
	}
	return nil
}

func checkLink(path string) error {
	target, readErr := os.Readlink(path)
	dir, dirErr := filepath.EvalSymlinks(filepath.Dir(path))
	_, loopErr := os.Stat(path)
	if err := errors.Join(readErr, dirErr, loopErr); err != nil {
		return fmt.Errorf("the link %s cannot be followed: %w", path, err)
	}
	if filepath.IsAbs(target) {
		dir = "/"
	}
	return OnlyRootWrites(filepath.Join(dir, target))
}

// checksums reads each file once, however many plugins are links to it.
type checksums struct {
	mu    sync.Mutex
	known map[fileID]string
}

func (c *checksums) of(path string, file fileID) (string, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if sum, found := c.known[file]; found {
		return sum, nil
	}
	if file.mode&unix.S_IFMT != unix.S_IFREG || identify(path) != file {
		return "", fmt.Errorf("%s has been replaced", path)
	}
	sum, err := fileset.Hash(path)
	if err != nil {
		return "", err
	}
	if c.known == nil {
		c.known = map[fileID]string{}
	}
	c.known[file] = sum
	return sum, nil
}

// Discover returns the sorted names of the plugins in a folder: its files that
// are named with lower-case letters, digits and dashes. One that cannot be run
// is listed too, so that starting it says why. A missing folder has none.
func Discover(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("list the plugin folder: %w", err)
	}
	for _, entry := range entries {
		info, err := os.Stat(filepath.Join(dir, entry.Name()))
		if validName.MatchString(entry.Name()) && (err != nil || !info.IsDir()) {
			names = append(names, entry.Name())
		}
	}
	return names, nil
}

var validName = regexp.MustCompile(`^[a-z0-9][a-z0-9-]*$`)

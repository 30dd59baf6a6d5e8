package factoryreset

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"keelson.dev/keelson/plugins/internal/datadisk"
	"keelson.dev/keelson/plugins/internal/mounttable"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

// eraser deletes the device's own data, by the rules of [sdk.DeviceData].
type eraser struct {
	host   *sdk.Host
	mounts mountTable
	// kept are files that stay, with the folders that contain them.
	kept []string
	// skipped says what it has passed over, and why.
	skipped []string
}

func newEraser(host *sdk.Host) (*eraser, error) {
	mounts, err := readMountTable(host)
	return &eraser{host: host, mounts: mounts}, err
}

func (e *eraser) devicePath(file string) string {
	return path.Join("/", strings.TrimPrefix(file, e.host.Path("/")))
}

func (e *eraser) skip(file, why string) {
	if line := fmt.Sprintf("%s (%s)", e.devicePath(file), why); !slices.Contains(e.skipped, line) {
		e.skipped = append(e.skipped, line)
	}
}

// resolve follows the links on the way to a path's last element. It is empty if there is no such way.
func (e *eraser) resolve(declared string) (string, error) {
	dir, err := filepath.EvalSymlinks(e.host.Path(path.Dir(declared)))
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return "", nil
	}
	return filepath.Join(dir, path.Base(declared)), err
}

// eraseAll goes from the outside in, so that a link which a pod has left in one path is gone before the next.
func (e *eraser) eraseAll(paths []string, remove func(string) error) error {
	for _, declared := range sortedSet(paths) {
		if err := e.eraseDeclared(declared, remove); err != nil {
			return err
		}
	}
	return nil
}

func (e *eraser) eraseDeclared(declared string, remove func(string) error) error {
	file, err := e.resolve(declared)
	if file == "" || err != nil {
		return err
	}
	if (sdk.DeviceData{Paths: []string{e.devicePath(file)}}).Validate() != nil {
		e.skip(e.host.Path(declared), "it leads to "+e.devicePath(file))
		return nil
	}
	if pattern := filepath.Base(file); strings.ContainsAny(pattern, `*?[\`) {
		return e.eraseIn(filepath.Dir(file), pattern, remove)
	}
	switch info, err := os.Lstat(file); {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case info.Mode()&fs.ModeSymlink != 0:
		e.skip(file, "a link")
		return nil
	case datadisk.IsLocked(file):
		e.skip(file, "not mounted")
		return nil
	case info.IsDir():
		return e.eraseIn(file, "*", remove)
	}
	return e.eraseIn(filepath.Dir(file), filepath.Base(file), remove)
}

// eraseWhole deletes a file or a folder of Keelson's own, or those that match.
func (e *eraser) eraseWhole(pattern string) error {
	file, err := e.resolve(pattern)
	if file == "" || err != nil {
		return err
	}
	return e.eraseIn(filepath.Dir(file), filepath.Base(file), e.remove)
}

// eraseIn is where the deleting begins, in a folder whose path has no links.
func (e *eraser) eraseIn(dir, pattern string, remove func(string) error) error {
	mount := e.mounts.containing(dir)
	if isRemote(mount) {
		e.skip(dir, "on another machine")
		return nil
	}
	return eachMatch(dir, pattern, func(file string) error {
		if mounttable.HasOption(mount, "ro") {
			e.skip(dir, "read-only")
			return nil
		}
		if err := remove(file); err != nil {
			return err
		}
		return durable.Sync(dir)
	})
}

func eachMatch(dir, pattern string, do func(file string) error) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	for _, entry := range entries {
		if match, _ := path.Match(pattern, entry.Name()); match {
			if err := do(filepath.Join(dir, entry.Name())); err != nil {
				return err
			}
		}
	}
	return nil
}

func (e *eraser) remove(file string) error {
	isInside := func(inner string) bool { return store.IsWithin(inner, file) }
	switch {
	case slices.Contains(e.kept, file):
		return nil
	case e.mounts.isPoint(file):
		e.skip(file, "a mount")
		return nil
	case e.mounts.hasPointIn(file), slices.ContainsFunc(e.kept, isInside):
		return eachMatch(file, "*", e.remove)
	}
	return os.RemoveAll(file)
}

func (e *eraser) removeLogs(file string) error {
	info, err := os.Lstat(file)
	switch {
	case errors.Is(err, fs.ErrNotExist): // it has been rotated
		return nil
	case err != nil:
		return err
	case e.mounts.isPoint(file):
		e.skip(file, "a mount")
		return nil
	case info.IsDir():
		return eachMatch(file, "*", e.removeLogs)
	case !info.Mode().IsRegular():
		return nil
	}
	// A file that its writer has open would keep its blocks until after they are discarded.
	if stat, known := info.Sys().(*syscall.Stat_t); known && stat.Nlink == 1 {
		if err := os.Truncate(file, 0); err != nil {
			return err
		}
	}
	return os.Remove(file)
}

// mountsOf lists the device's own filesystems that contain the data now, by device path.
func (e *eraser) mountsOf(declared []string) []string {
	var points []string
	for _, pattern := range declared {
		file, _ := e.resolve(pattern) // erasing reports it
		mount := e.mounts.containing(file)
		if file != "" && mount.Mountpoint != "" && !isRemote(mount) && !mounttable.HasOption(mount, "ro") {
			points = append(points, e.devicePath(mount.Mountpoint))
		}
	}
	return sortedSet(points)
}

// discardFreed fails for no disk: the data is deleted either way.
func (e *eraser) discardFreed(points []string) {
	for _, point := range points {
		if err := discard(e.host.Path(point)); err != nil {
			e.host.Log.Warn("the freed blocks were not discarded", "mount", point, "cause", err)
		}
	}
}

func sortedSet(lists ...[]string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(lists...))))
}

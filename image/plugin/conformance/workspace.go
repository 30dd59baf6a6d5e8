package conformance

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// maxRoot bounds the files of a device, which are copied for every attempt.
const maxRoot = 256 << 20

// workspace is the one folder that a run writes to.
type workspace string

func (w workspace) root() string    { return filepath.Join(string(w), "root") }
func (w workspace) saved() string   { return filepath.Join(string(w), "saved") }
func (w workspace) plugins() string { return filepath.Join(string(w), "bin") }
func (w workspace) sockets() string { return filepath.Join(string(w), "run") }
func (w workspace) scratch() string { return filepath.Join(string(w), "tmp") }

func newWorkspace(plugin, root string) (workspace, error) {
	if info, err := os.Stat(plugin); err != nil {
		return "", fmt.Errorf("find the plugin: %w", err)
	} else if !info.Mode().IsRegular() || info.Mode()&0o111 == 0 {
		return "", fmt.Errorf("%s is not an executable file: name the built plugin", plugin)
	}
	dir, err := os.MkdirTemp("", "check")
	if err != nil {
		return "", err
	}
	dir, err = filepath.Abs(dir)
	w := workspace(dir)
	for _, folder := range []string{w.root(), w.plugins(), w.scratch()} {
		err = errors.Join(err, os.Mkdir(folder, 0o755))
	}
	if err == nil {
		err = copyFile(plugin, filepath.Join(w.plugins(), filepath.Base(plugin)), 0o755)
	}
	if err == nil && root != "" {
		err = w.seed(root)
	}
	if err != nil {
		w.remove()
		return "", err
	}
	return w, nil
}

func (w workspace) seed(root string) error {
	root, err := filepath.Abs(root)
	if err == nil {
		root, err = filepath.EvalSymlinks(root)
	}
	if err != nil {
		return fmt.Errorf("find the root: %w", err)
	}
	if info, err := os.Stat(root); err != nil || !info.IsDir() {
		return fmt.Errorf("the root %s is not a folder", root)
	}
	if inside, err := filepath.Rel(root, string(w)); err == nil && filepath.IsLocal(inside) {
		return fmt.Errorf("the root %s contains the check's own folder: "+
			"give one with only the files that the plugin reads", root)
	}
	return replaceTree(root, w.root())
}

func (w workspace) remove() { _ = removeTree(string(w)) } // it is temporary

// removeTree also removes folders that a plugin made read-only.
func removeTree(dir string) error {
	_ = filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() {
			_ = os.Chmod(path, 0o700) // RemoveAll says what matters
		}
		return nil
	})
	return os.RemoveAll(dir)
}

// replaceTree copies folders, files and links, and skips anything else.
func replaceTree(from, to string) error {
	if err := removeTree(to); err != nil {
		return err
	}
	var size int64
	return filepath.Walk(from, func(path string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		target := to + path[len(from):]
		switch size += info.Size(); {
		case size > maxRoot:
			return fmt.Errorf("%s contains over %d MiB: keep only the files that the plugin reads, and link to large ones",
				from, maxRoot>>20)
		case info.IsDir():
			return errors.Join(os.Mkdir(target, 0o700), os.Chmod(target, info.Mode().Perm()|0o700))
		case info.Mode().IsRegular():
			return copyFile(path, target, info.Mode().Perm())
		case info.Mode()&fs.ModeSymlink != 0:
			link, err := os.Readlink(path)
			return errors.Join(err, os.Symlink(link, target))
		}
		return nil
	})
}

func copyFile(from, to string, mode fs.FileMode) error {
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	target, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(target, source)
	return errors.Join(err, target.Chmod(mode), target.Close())
}

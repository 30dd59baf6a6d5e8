// Package durable changes files so that a power cut leaves the old state or
// the new one, and the new one once a call has returned.
package durable

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// WriteFile gives path this content and mode, making folders as needed. A file
// that is right already is not written, to limit wear on the flash.
func WriteFile(path string, content []byte, mode fs.FileMode) error {
	if isCurrent(path, content, mode) {
		// A predecessor may have been killed between its rename and its sync.
		return Sync(filepath.Dir(path))
	}
	if err := replace(path, content, mode); err != nil {
		return fmt.Errorf("write %s: %w", path, err)
	}
	return nil
}

func isCurrent(path string, content []byte, mode fs.FileMode) bool {
	info, err := os.Lstat(path)
	if err != nil || info.Mode() != mode || info.Size() != int64(len(content)) {
		return false
	}
	found, err := os.ReadFile(path)
	return err == nil && bytes.Equal(found, content)
}

// replace stages the content beside path under a name with a leading dot, which
// the kubelet ignores among its static pods, and a suffix that CNI ignores.
func replace(path string, content []byte, mode fs.FileMode) error {
	dir, prefix := filepath.Dir(path), "."+filepath.Base(path)+".staged-"
	if err := MkdirAll(dir, 0o755); err != nil {
		return err
	}
	removeLeftovers(dir, prefix)
	staged, err := os.CreateTemp(dir, prefix)
	if err != nil {
		return err
	}
	_, err = staged.Write(content)
	if err = errors.Join(err, staged.Chmod(mode), staged.Sync(), staged.Close()); err == nil {
		err = os.Rename(staged.Name(), path)
	}
	if err != nil {
		_ = os.Remove(staged.Name()) // the next write tries again
		return err
	}
	return Sync(dir)
}

// removeLeftovers clears what killed writers of the same file left behind.
func removeLeftovers(dir, prefix string) {
	entries, _ := os.ReadDir(dir) // creating the file reports a bad folder
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), prefix) {
			_ = os.Remove(filepath.Join(dir, entry.Name())) // harmless if it stays
		}
	}
}

// MkdirAll makes a folder and its parents.
func MkdirAll(dir string, mode fs.FileMode) error {
	if info, err := os.Stat(dir); err == nil && info.IsDir() {
		return nil
	}
	parent := filepath.Dir(dir)
	if parent != dir {
		if err := MkdirAll(parent, 0o755); err != nil {
			return err
		}
	}
	if err := os.MkdirAll(dir, mode); err != nil {
		return err
	}
	return Sync(parent)
}

// Rename moves a file or folder, whose content the caller has synced.
func Rename(from, to string) error {
	if err := os.Rename(from, to); err != nil {
		return err
	}
	return errors.Join(Sync(filepath.Dir(to)), Sync(filepath.Dir(from)))
}

// Remove deletes a file, if it is there.
func Remove(path string) error {
	if err := os.Remove(path); errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return Sync(filepath.Dir(path))
}

// Sync flushes a file or folder that another program wrote.
func Sync(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

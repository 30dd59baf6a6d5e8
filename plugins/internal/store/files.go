// Package store reads and writes an engine's own files so that they outlast a power cut:
// JSON with a backup copy, large secret files, moves and deletions.
package store

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

// Exists says whether a device path is there.
func Exists(host *sdk.Host, path string) (bool, error) {
	_, err := os.Stat(host.Path(path))
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	return err == nil, err
}

// WriteSynced makes a secret file of what fill writes.
func WriteSynced(name string, fill func(io.Writer) error) error {
	if err := durable.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	file, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(fill(file), file.Sync(), file.Close(), durable.Sync(filepath.Dir(name)))
}

// CopySynced makes a secret copy of a file that may be large.
func CopySynced(from, to string) error {
	return WithFile(from, func(file *os.File) error { return WriteSynced(to, CopyFrom(file)) })
}

// CopyFrom returns a fill function for [WriteSynced].
func CopyFrom(source io.Reader) func(io.Writer) error {
	return func(to io.Writer) error {
		_, err := io.Copy(to, source)
		return err
	}
}

// WithFile opens a file for the length of a call.
func WithFile(name string, use func(*os.File) error) error {
	file, err := os.Open(name)
	if err != nil {
		return err
	}
	return errors.Join(use(file), file.Close())
}

// MoveIfPresent renames a file or a folder durably, making folders as needed.
func MoveIfPresent(from, to string) error {
	if _, err := os.Lstat(from); errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err := durable.MkdirAll(filepath.Dir(to), 0o700); err != nil {
		return err
	}
	return durable.Rename(from, to)
}

// Erase deletes device paths durably, with all that is below them.
func Erase(host *sdk.Host, paths ...string) error {
	for _, doomed := range paths {
		if err := os.RemoveAll(host.Path(doomed)); err != nil {
			return err
		}
		if err := durable.Sync(host.Path(path.Dir(doomed))); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	return nil
}

// IsWithin says whether a clean path is a folder, or is below it.
func IsWithin(file, dir string) bool {
	return strings.HasPrefix(file+"/", strings.TrimSuffix(dir, "/")+"/")
}

// Relink points a symbolic link at a target, atomically and durably.
func Relink(name, target string) error {
	staged := name + ".new"
	if err := errors.Join(durable.MkdirAll(path.Dir(name), 0o755),
		durable.Remove(staged), os.Symlink(target, staged)); err != nil {
		return err
	}
	return durable.Rename(staged, name)
}

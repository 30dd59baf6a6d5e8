// Package output writes an image's file: a tarball, a squashfs or a disk. The
// same content gives the same bytes.
package output

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
)

// File is an output in the making. Its final path keeps what it had until Commit.
type File struct {
	*os.File
	final string
}

// Create starts an output. What a killed build left of the same output is reused.
func Create(path string) (*File, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file; name a file, and flash it afterwards", path)
	}
	partial := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".partial")
	file, err := os.OpenFile(partial, os.O_CREATE|os.O_RDWR|syscall.O_NOFOLLOW, 0o600)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, fmt.Errorf("cannot write in %s: %w", filepath.Dir(path), failure.Err)
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, errors.Join(fmt.Errorf("another build is writing %s", path), file.Close())
	}
	return &File{File: file, final: path}, file.Truncate(0)
}

// Final returns the path that Commit gives the output.
func (f *File) Final() string { return f.final }

// Commit puts the whole output in place.
func (f *File) Commit(mode fs.FileMode) error {
	if err := errors.Join(f.Chmod(mode), f.Sync()); err != nil {
		return err
	}
	if err := os.Rename(f.Name(), f.final); err != nil {
		return err
	}
	return f.Close()
}

// Discard removes the output, unless it was committed.
func (f *File) Discard() {
	if _, err := f.Stat(); err == nil {
		_ = os.Remove(f.Name()) // the next build reuses it
		_ = f.Close()
	}
}

// IsFull reports whether err, or the outside program that it quotes, ran out of space.
func IsFull(err error) bool {
	return errors.Is(err, syscall.EDQUOT) || strings.Contains(strings.ToLower(err.Error()), syscall.ENOSPC.Error())
}

// IsAmong reports whether an output would replace one of the named files.
func IsAmong(out string, files []string) bool {
	existing, _ := os.Stat(out) // nil is the same as no file
	return slices.ContainsFunc(files, func(file string) bool {
		info, _ := os.Stat(file)
		return os.SameFile(info, existing)
	})
}

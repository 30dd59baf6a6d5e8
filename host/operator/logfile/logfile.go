// Package logfile writes a log of bounded size, for init systems with no journal.
package logfile

import (
	"os"
	"path/filepath"
	"sync"
)

// File moves to PATH.1 when it reaches its limit, so twice the limit is kept at most.
type File struct {
	path  string
	limit int64

	mu   sync.Mutex
	file *os.File
	size int64
}

// New returns a log that is opened by its first write, and again after each
// failure: a full or late disk must not stop the host.
func New(path string, limit int64) *File { return &File{path: path, limit: limit} }

// Older returns the name of the file that holds the lines before path's.
func Older(path string) string { return path + ".1" }

func (f *File) Write(line []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.open(); err != nil {
		return 0, err
	}
	if f.size > 0 && f.size+int64(len(line)) > f.limit {
		if err := f.rotate(); err != nil {
			return 0, err
		}
	}
	n, err := f.file.Write(line)
	f.size += int64(n)
	if err != nil {
		_ = f.close() // the write's error is the one to report
	}
	return n, err
}

func (f *File) rotate() error {
	_ = f.close() // what it held is written or lost already
	if err := os.Rename(f.path, Older(f.path)); err != nil && !os.IsNotExist(err) {
		return err
	}
	return f.open()
}

func (f *File) open() error {
	if f.file != nil {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(f.path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	f.file, f.size = file, 0
	if info, err := file.Stat(); err == nil {
		f.size = info.Size()
	}
	return nil
}

// Close closes the file.
func (f *File) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.close()
}

func (f *File) close() error {
	if f.file == nil {
		return nil
	}
	file := f.file
	f.file = nil
	return file.Close()
}

package logs

import (
	"os"
	"path/filepath"
	"sync"
)

// Writer is a log file of bounded size, for init systems with no journal. The file moves to PATH.1
// when it reaches its limit, so at most twice the limit is kept. It is safe for concurrent use.
type Writer struct {
	path  string
	limit int64

	mu   sync.Mutex
	file *os.File
	size int64
}

// NewWriter returns a log that is opened by its first write, and again after each
// failure: a full or late disk must not stop the host.
func NewWriter(path string, limit int64) *Writer { return &Writer{path: path, limit: limit} }

// rotatedName returns the name of the file with the lines before path's.
func rotatedName(path string) string { return path + ".1" }

func (w *Writer) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.open(); err != nil {
		return 0, err
	}
	if w.size > 0 && w.size+int64(len(line)) > w.limit {
		if err := w.rotate(); err != nil {
			return 0, err
		}
	}
	n, err := w.file.Write(line)
	w.size += int64(n)
	if err != nil {
		_ = w.close() // the write's error is the one to report
	}
	return n, err
}

func (w *Writer) rotate() error {
	_ = w.close() // its lines are written or lost already
	if err := os.Rename(w.path, rotatedName(w.path)); err != nil && !os.IsNotExist(err) {
		return err
	}
	return w.open()
}

func (w *Writer) open() error {
	if w.file != nil {
		return nil
	}
	if err := os.MkdirAll(filepath.Dir(w.path), 0o755); err != nil {
		return err
	}
	file, err := os.OpenFile(w.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	w.file, w.size = file, 0
	if info, err := file.Stat(); err == nil {
		w.size = info.Size()
	}
	return nil
}

// Close closes the file.
func (w *Writer) Close() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.close()
}

func (w *Writer) close() error {
	if w.file == nil {
		return nil
	}
	file := w.file
	w.file = nil
	return file.Close()
}

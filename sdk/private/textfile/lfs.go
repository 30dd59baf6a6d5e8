package textfile

import (
	"bytes"
	"errors"
	"os"
)

// ErrLFSPointer is what a checkout made without Git LFS leaves in place of a large file.
var ErrLFSPointer = errors.New("it is a Git LFS pointer, not the file itself; install Git LFS and run `git lfs pull`")

const (
	lfsStart = "version https://git-lfs.github.com/spec/"
	// lfsLimit is the size that the format keeps a pointer under.
	lfsLimit = 1024
)

func isLFSPointer(data []byte) bool {
	return len(data) < lfsLimit && bytes.HasPrefix(data, []byte(lfsStart))
}

// IsLFSPointer reports whether a file is a Git LFS pointer. One that cannot be read is none.
func IsLFSPointer(name string) bool {
	if info, err := os.Stat(name); err != nil || !info.Mode().IsRegular() || info.Size() >= lfsLimit {
		return false
	}
	data, _ := os.ReadFile(name)
	return isLFSPointer(data)
}

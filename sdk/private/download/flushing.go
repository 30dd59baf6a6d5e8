package download

import (
	"os"

	"golang.org/x/sys/unix"
)

// flushEvery keeps dirty pages from stalling etcd's writes, and from pushing
// the workloads' files out of memory. It also bounds what a power cut loses.
const flushEvery = 8 << 20

// Flushing writes a large file a piece at a time.
type Flushing struct {
	File      *os.File
	unflushed int
}

func (f *Flushing) Write(data []byte) (int, error) {
	written, err := f.File.Write(data)
	if f.unflushed += written; err == nil && f.unflushed >= flushEvery {
		err = f.Flush()
	}
	return written, err
}

// Flush also drops the cache, so that what is read next comes from the medium.
func (f *Flushing) Flush() error {
	f.unflushed = 0
	if err := f.File.Sync(); err != nil {
		return err
	}
	return os.NewSyscallError("fadvise", unix.Fadvise(int(f.File.Fd()), 0, 0, unix.FADV_DONTNEED))
}

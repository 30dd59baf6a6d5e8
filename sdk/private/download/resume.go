package download

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/private/errkind"
)

// ErrNoRoom marks a download that would fill the disk.
var ErrNoRoom = errors.New("no room")

// Resume makes one attempt to append to the private file at path what it lacks of size bytes, and reports whether it
// had been begun. The caller sees to it that what is there is the start of the same file, and checks the result:
// a power cut may have damaged it. progress, if set, is told how many bytes the file has.
func Resume(ctx context.Context, from Source, path string, size int64, progress func(done int64)) (bool, error) {
	file, have, err := openPartial(path, size)
	if err != nil {
		return false, err
	}
	out := &counting{ctx: ctx, to: &Flushing{File: file}, done: have, progress: progress}
	if out.report(); have < size {
		if err = CheckRoom(filepath.Dir(path), size-have); err == nil {
			err = copyRest(ctx, out, from, size)
		}
	}
	return have > 0, errors.Join(err, file.Sync(), file.Close())
}

func openPartial(path string, size int64) (file *os.File, have int64, err error) {
	if err := durable.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return nil, 0, err
	}
	if file, err = os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
		return nil, 0, err
	}
	if have, err = file.Seek(0, io.SeekEnd); err == nil && have > size {
		have, err = 0, file.Truncate(0)
	}
	if err = errors.Join(err, durable.Sync(filepath.Dir(path))); err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, have, nil
}

func copyRest(ctx context.Context, out *counting, from Source, size int64) error {
	body, err := from.Open(ctx, out.done, ToEnd)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	if body.Size >= 0 && body.Size != size {
		return WrongSize(body.Size, size)
	}
	got, err := io.CopyN(out, body, size-out.done)
	switch {
	case errors.Is(err, io.EOF) && got == 0:
		return WrongSize(out.done, size)
	case errors.Is(err, io.EOF): // which a broken connection can look like
		return fmt.Errorf("the download ended after %d of %d bytes", out.done, size)
	}
	return err
}

// WrongSize is the permanent error for a file that was cut off, or has something appended.
func WrongSize(size, want int64) error {
	fault := "is truncated"
	if size > want {
		fault = "is too long"
	}
	return sdk.Permanent(fmt.Errorf("the file %s: it has %d bytes, and should have %d; copy it again", fault, size, want))
}

// CheckRoom keeps free the tenth of the disk below which the kubelet evicts pods, or a gibibyte of a large one.
func CheckRoom(dir string, bytes int64) error {
	var disk unix.Statfs_t
	if err := unix.Statfs(dir, &disk); err != nil {
		return &os.PathError{Op: "statfs", Path: dir, Err: err}
	}
	free, reserve := int64(disk.Bavail)*disk.Bsize, min(int64(disk.Blocks)*disk.Bsize/10, 1<<30)
	if short := bytes + reserve - free; short > 0 {
		return errkind.Mark(fmt.Errorf("the download needs %d MiB more room in %s", short>>20+1, dir), ErrNoRoom)
	}
	return nil
}

// counting reports what it has written, and fails once ctx has ended.
type counting struct {
	ctx      context.Context
	to       io.Writer
	done     int64
	progress func(done int64)
}

func (c *counting) Write(data []byte) (int, error) {
	if err := c.ctx.Err(); err != nil {
		return 0, err
	}
	written, err := c.to.Write(data)
	c.done += int64(written)
	c.report()
	return written, err
}

func (c *counting) report() {
	if c.progress != nil {
		c.progress(c.done)
	}
}

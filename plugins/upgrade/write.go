package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

// write fills the other slot. It validates the file again, since a USB stick may
// have been swapped, and then verifies what it reads back from the slot.
func (j *job) write(ctx context.Context) error {
	path := j.host.Path(cmp.Or(j.state.Request.File, downloadFile))
	head, err := j.validate(ctx, localFile(path))
	if err != nil {
		return j.enter(ctx, upgrade.Downloading, "") // which fetches it again, or says what is wrong
	}
	if j.boot.armed { // by someone else, for the slot that is about to be overwritten
		if err := j.setBootOrder(ctx, 0); err != nil {
			return err
		}
	}
	err = j.save(ctx, func(s *state) {
		s.Slot, s.Kubernetes, s.Steps = j.boot.slot.other(), head.Manifest.Kubernetes, head.Manifest.KubernetesSteps
		s.Images = map[slot][]string{j.boot.slot: j.boot.release.Images, s.Slot: head.Manifest.Images}
	})
	if err != nil {
		return err
	}
	if err := j.fill(ctx, head, path); err != nil {
		return j.refuse(ctx, fmt.Errorf("write slot %s: %w", j.state.Slot, err))
	}
	return j.enter(ctx, upgrade.Staged, "")
}

func (j *job) fill(ctx context.Context, head artifact.Head, path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	slot, _, err := j.config.openOtherSlot(j.host, j.boot.slot)
	if err != nil {
		return err
	}
	defer func() { _ = slot.Close() }()
	want, out := head.Manifest.Root, &flushing{file: slot}
	progress := j.meter(ctx, 2*want.Size)
	if err := errors.Join(head.Unpack(io.MultiWriter(out, progress), file), out.flush()); err != nil {
		return err
	}
	found, err := artifact.Measure(io.TeeReader(io.NewSectionReader(slot, 0, want.Size), progress))
	if err == nil && found != want {
		return fmt.Errorf("it reads back with the sha256 %s, and the signed manifest says %s; the flash may be failing",
			found.SHA256, want.SHA256)
	}
	return err
}

// flushEvery keeps dirty pages from stalling etcd's writes, and from pushing
// the workloads' files out of memory. It also bounds what a power cut loses.
const flushEvery = 8 << 20

// flushing writes a large file a piece at a time.
type flushing struct {
	file      *os.File
	unflushed int
}

func (f *flushing) Write(data []byte) (int, error) {
	written, err := f.file.Write(data)
	if f.unflushed += written; err == nil && f.unflushed >= flushEvery {
		err = f.flush()
	}
	return written, err
}

// flush also drops the cache, so that what is read next comes from the medium.
func (f *flushing) flush() error {
	f.unflushed = 0
	if err := f.file.Sync(); err != nil {
		return err
	}
	return os.NewSyscallError("fadvise", unix.Fadvise(int(f.file.Fd()), 0, 0, unix.FADV_DONTNEED))
}

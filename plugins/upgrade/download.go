package upgrade

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

const downloadFile = workDir + "/download"

// download gets a complete, verified file onto the device, or finds it there. It
// tries for ever while the fault is the network's.
func (j *job) download(ctx context.Context) error {
	from, err := newSource(ctx, j.host, j.state.Request)
	if err != nil {
		return err
	}
	backoff, reached := newBackoff(), int64(0)
	for {
		progress := j.meter(ctx, 0)
		switch err := j.fetch(ctx, from, progress); {
		case err == nil:
			return j.enter(ctx, upgrade.Writing, "")
		case errors.Is(err, sdk.ErrPermanent):
			return j.refuse(ctx, err)
		default:
			j.report(ctx, progress.percent(), oneLine(err)+"; trying again")
		}
		if progress.done > reached {
			reached = progress.done
			backoff.Reset()
		}
		if err := backoff.Wait(ctx); err != nil {
			return err
		}
	}
}

func (j *job) fetch(ctx context.Context, from source, progress *meter) error {
	head, err := j.validate(ctx, from)
	if err != nil {
		return err
	}
	if file := j.state.Request.File; file != "" {
		return sdk.Permanent(j.verify(ctx, head, file))
	}
	resumed, err := j.resume(ctx, from, head, progress)
	if err != nil {
		return err
	}
	if err = j.verify(ctx, head, downloadFile); errors.Is(err, sdk.ErrPermanent) && resumed {
		// A power cut may have damaged the part that was there.
		return errors.Join(errors.New("the resumed download is damaged"), durable.Remove(j.host.Path(downloadFile)))
	}
	return err
}

// verify checks the whole file's checksums, before the slot is touched.
func (j *job) verify(ctx context.Context, head artifact.Head, path string) error {
	file, err := os.Open(j.host.Path(path))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	j.report(ctx, 100, "checking its checksum")
	cancellable := &meter{stopped: ctx.Err, show: func(int) {}}
	stored, err := artifact.Measure(io.TeeReader(head.Stored(file), cancellable))
	if err == nil && stored != head.Manifest.Stored {
		return sdk.Permanent(fmt.Errorf("the file is damaged: its root has the sha256 %s, and the signed manifest says %s",
			stored.SHA256, head.Manifest.Stored.SHA256))
	}
	want := j.state.Request.SHA256
	if err != nil || want == "" {
		return err
	}
	whole, err := artifact.Measure(io.TeeReader(io.NewSectionReader(file, 0, head.FileSize()), cancellable))
	if err == nil && whole.SHA256 != want {
		return sdk.Permanent(fmt.Errorf("the file has the sha256 %s, and the request says %s", whole.SHA256, want))
	}
	return err
}

// resume completes the download, and reports whether it had been begun.
func (j *job) resume(ctx context.Context, from source, head artifact.Head, progress *meter) (resumed bool, err error) {
	file, have, err := openDownload(j.host, head)
	if err != nil {
		return false, err
	}
	defer func() { err = errors.Join(err, file.Sync(), file.Close()) }()
	progress.done, progress.total = have, head.FileSize()
	missing := head.FileSize() - have
	if missing == 0 {
		return true, nil
	}
	if err := checkRoom(file, missing); err != nil {
		return false, err
	}
	content, _, err := from.open(ctx, have)
	if err != nil {
		return false, err
	}
	defer func() { _ = content.Close() }()
	got, err := io.CopyN(io.MultiWriter(&flushing{file: file}, progress), content, missing)
	switch {
	case errors.Is(err, io.EOF) && got == 0:
		return false, wrongSize(have, head)
	case errors.Is(err, io.EOF): // which a broken connection can look like
		return false, fmt.Errorf("the download ended after %d of %d bytes", have+got, head.FileSize())
	}
	return have > 0, err
}

// openDownload keeps what is there, if that is the start of the same release.
func openDownload(host *sdk.Host, head artifact.Head) (file *os.File, have int64, err error) {
	if err := durable.MkdirAll(host.Path(workDir), 0o700); err != nil {
		return nil, 0, err
	}
	if file, err = os.OpenFile(host.Path(downloadFile), os.O_RDWR|os.O_CREATE|os.O_APPEND, 0o600); err != nil {
		return nil, 0, err
	}
	start, readErr := io.ReadAll(io.LimitReader(file, int64(len(head.Bytes))))
	have, err = file.Seek(0, io.SeekEnd)
	if err == nil && (readErr != nil || !bytes.HasPrefix(head.Bytes, start) || have > head.FileSize()) {
		have, err = 0, file.Truncate(0)
	}
	if err = errors.Join(err, durable.Sync(host.Path(workDir))); err != nil {
		return nil, 0, errors.Join(err, file.Close())
	}
	return file, have, nil
}

// checkRoom keeps free the tenth of the disk below which the kubelet evicts pods,
// or a gibibyte of a large one.
func checkRoom(file *os.File, missing int64) error {
	var disk unix.Statfs_t
	if err := unix.Fstatfs(int(file.Fd()), &disk); err != nil {
		return os.NewSyscallError("statfs", err)
	}
	free, reserve := int64(disk.Bavail)*disk.Bsize, min(int64(disk.Blocks)*disk.Bsize/10, 1<<30)
	if short := missing + reserve - free; short > 0 {
		return fmt.Errorf("the download needs %d MiB more room in %s", short>>20+1, workDir)
	}
	return nil
}

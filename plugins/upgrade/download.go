package upgrade

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/download"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

const downloadFile = workDir + "/download"

// transfer is what the attempts at one download have in common.
type transfer struct {
	*job
	origin download.Source
	site   site
	// seed is nil until the running slot has been searched.
	seed *seed
}

// download gets a complete, verified file onto the device, or finds it there. It
// tries for ever while the fault is the network's.
func (j *job) download(ctx context.Context) error {
	origin, disconnect, err := j.config.openSource(ctx, j.host, j.state.Request)
	if err != nil {
		return err
	}
	defer disconnect()
	t := &transfer{job: j, origin: origin, site: newSite(j)}
	backoff, reached := newBackoff(), int64(0)
	for {
		progress := j.meter(ctx, 0)
		switch err := t.attempt(ctx, progress); {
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
			t.site.forgive()
		}
		if err := backoff.Wait(ctx); err != nil {
			return err
		}
	}
}

func (t *transfer) attempt(ctx context.Context, progress *meter) error {
	head, err := t.validate(ctx, t.origin)
	if err != nil {
		return err
	}
	if file := t.state.Request.File; file != "" {
		return sdk.Permanent(t.verify(ctx, head, file))
	}
	have, err := keepIfSame(t.host.Path(downloadFile), head)
	if err != nil {
		return err
	}
	if progress.done, progress.total = have, head.FileSize(); have != head.FileSize() {
		if err := t.fetch(ctx, head, progress); err != nil {
			return err
		}
	}
	if err = t.verify(ctx, head, downloadFile); errors.Is(err, sdk.ErrPermanent) && have > 0 {
		// A power cut may have damaged the part that was there.
		return errors.Join(errors.New("the resumed download is damaged"), durable.Remove(t.host.Path(downloadFile)))
	}
	return err
}

// fetch completes the download: from the running slot and the chunks that it lacks if it can, and else as it is.
func (t *transfer) fetch(ctx context.Context, head artifact.Head, progress *meter) error {
	if head.Manifest.Index.Size > 0 {
		if err := t.fetchChunks(ctx, head, progress); !errors.Is(err, errNoRanges) {
			return err
		}
		progress.note = "the server ignores ranges, so the whole release is fetched"
	}
	return t.fromOrigin(ctx, func(ctx context.Context) error { return t.complete(ctx, t.origin, head, progress) })
}

func (t *transfer) complete(ctx context.Context, from download.Source, head artifact.Head, progress *meter) error {
	_, err := download.Resume(ctx, from, t.host.Path(downloadFile), head.FileSize(), progress.set)
	return err
}

// keepIfSame returns how much of this release has been downloaded, and deletes the start of another.
func keepIfSame(path string, head artifact.Head) (have int64, err error) {
	file, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer func() { _ = file.Close() }()
	start, readErr := io.ReadAll(io.LimitReader(file, int64(len(head.Bytes))))
	have, err = file.Seek(0, io.SeekEnd)
	if err != nil || readErr != nil || !bytes.HasPrefix(head.Bytes, start) || have > head.FileSize() {
		return 0, durable.Remove(path)
	}
	return have, nil
}

// verify checks the whole file's checksums, before the slot is touched.
func (j *job) verify(ctx context.Context, head artifact.Head, path string) error {
	file, err := os.Open(j.host.Path(path))
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	j.report(ctx, 100, "checking its checksum")
	stored, err := measure(ctx, head.Stored(file))
	if err == nil && stored != head.Manifest.Stored {
		return sdk.Permanent(fmt.Errorf("the file is damaged: its root has the sha256 %s, and the signed manifest says %s",
			stored.SHA256, head.Manifest.Stored.SHA256))
	}
	want := j.state.Request.SHA256
	if err != nil || want == "" {
		return err
	}
	whole, err := measure(ctx, io.NewSectionReader(file, 0, head.FileSize()))
	if err == nil && whole.SHA256 != want {
		return sdk.Permanent(fmt.Errorf("the file has the sha256 %s, and the request says %s", whole.SHA256, want))
	}
	return err
}

// measure is [artifact.Measure] that ends with ctx.
func measure(ctx context.Context, content io.Reader) (artifact.Blob, error) {
	return artifact.Measure(io.TeeReader(content, &meter{stopped: ctx.Err, show: func(int, string) {}}))
}

// removeDownloads leaves only the indexes of the releases in the slots.
func removeDownloads(host *sdk.Host, s *state) error {
	errs := []error{durable.Remove(host.Path(downloadFile))}
	entries, _ := os.ReadDir(host.Path(indexDir)) // there may be none
	for _, entry := range entries {
		if name := entry.Name(); name != s.Slots["a"].Index.SHA256 && name != s.Slots["b"].Index.SHA256 {
			errs = append(errs, durable.Remove(filepath.Join(host.Path(indexDir), name)))
		}
	}
	return errors.Join(errs...)
}

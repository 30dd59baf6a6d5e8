package upgrade

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"keelson.dev/keelson/sdk/private/download"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

// write fills the other slot. It validates the file again, since a USB stick may
// have been swapped, and then verifies what it reads back from the slot.
func (j *job) write(ctx context.Context) error {
	path := j.host.Path(cmp.Or(j.state.Request.File, downloadFile))
	head, err := j.validate(ctx, download.LocalFile(path))
	if err != nil {
		return j.enter(ctx, upgrade.Downloading, "") // which fetches it again, or says what is wrong
	}
	if j.boot.armed { // by someone else, for the slot that is about to be overwritten
		if err := j.setBootOrder(ctx, 0); err != nil {
			return err
		}
	}
	slots := j.describeRunning(ctx, head.Manifest)
	err = j.save(ctx, func(s *state) {
		s.Slots = slots
		s.Slot, s.Kubernetes, s.Steps = j.boot.slot.other(), head.Manifest.Kubernetes, head.Manifest.KubernetesSteps
		s.Images = map[slot][]string{j.boot.slot: j.boot.release.Images, s.Slot: head.Manifest.Images}
	})
	if err != nil {
		return err
	}
	if err := j.fill(ctx, head, path); err != nil {
		return j.refuse(ctx, fmt.Errorf("write slot %s: %w", j.state.Slot, err))
	}
	written := contents{Release: head.Manifest.Release, Root: head.Manifest.Root}
	if index := head.Manifest.Index; index.Size > 0 {
		// Only other nodes need it, and they can do without.
		if _, err := keepIndex(ctx, j.host, indexIn(download.LocalFile(path), head), index); err == nil {
			written.Index = index
		}
	}
	return j.save(ctx, func(s *state) {
		s.Slots[s.Slot] = written
		s.enter(upgrade.Staged, "")
	})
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
	want, out := head.Manifest.Root, &download.Flushing{File: slot}
	progress := j.meter(ctx, 2*want.Size)
	if err := errors.Join(head.Unpack(io.MultiWriter(out, progress), file), out.Flush()); err != nil {
		return err
	}
	found, err := artifact.Measure(io.TeeReader(io.NewSectionReader(slot, 0, want.Size), progress))
	if err == nil && found != want {
		return fmt.Errorf("it reads back with the sha256 %s, and the signed manifest says %s; the flash may be failing",
			found.SHA256, want.SHA256)
	}
	return err
}

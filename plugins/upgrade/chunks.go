package upgrade

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/download"
	"keelson.dev/keelson/sdk/private/download/chunks"
	"keelson.dev/keelson/sdk/private/durable"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

// indexDir has the indexes of the download and of the slots, each named by its digest.
const indexDir = workDir + "/indexes"

// errNoRanges means that each request would bring the file from its start.
var errNoRanges = errors.New("the server ignores ranges")

// seed is what the running slot has of a release.
type seed struct {
	// of is the manifest's Index, which identifies indexBytes.
	of         artifact.Blob
	indexBytes []byte
	index      chunks.Index
	// offsets says where in the slot each chunk is.
	offsets map[[sha256.Size]byte]int64
}

func (s *seed) has(chunk chunks.Chunk) bool {
	_, found := s.offsets[chunk.SHA256]
	return found
}

func (s *seed) lacks() (bytes int64) {
	for _, chunk := range s.index.Chunks {
		if !s.has(chunk) {
			bytes += chunk.Size
		}
	}
	return bytes
}

// fetchChunks puts the release's own file together, byte for byte, so that it is checked like any other.
func (t *transfer) fetchChunks(ctx context.Context, head artifact.Head, progress *meter) error {
	running, err := t.config.openSlot(t.host, t.boot.slot)
	if err != nil {
		return err
	}
	defer func() { _ = running.Close() }()
	if t.seed == nil || t.seed.of != head.Manifest.Index {
		if t.seed, err = t.findSeed(ctx, head, running); err != nil {
			return err
		}
		if err := dropDamagedTail(ctx, t.host.Path(downloadFile), head, t.seed.index); err != nil {
			t.seed = nil
			return err
		}
	}
	root := head.Manifest.Root
	assemble := func(ctx context.Context, from download.Source, name string) error {
		progress.note = fmt.Sprintf("%.1f of %.1f MB are new, and come from %s",
			float64(t.seed.lacks())/1e6, float64(root.Size)/1e6, name)
		t.host.Log.Info("release " + head.Manifest.Version + ": " + progress.note)
		return t.complete(ctx, assembly{head: head, seed: t.seed, slot: running, remote: from}, head, progress)
	}
	return t.fromAnywhere(ctx, root, rootIn(t.origin, head), assemble)
}

func (t *transfer) findSeed(ctx context.Context, head artifact.Head, running io.ReaderAt) (*seed, error) {
	s := &seed{of: head.Manifest.Index}
	keep := func(ctx context.Context, from download.Source, _ string) (err error) {
		s.indexBytes, err = keepIndex(ctx, t.host, from, s.of)
		return err
	}
	if err := t.fromAnywhere(ctx, s.of, indexIn(t.origin, head), keep); err != nil {
		return nil, err
	}
	caibx, err := head.Manifest.IndexFile(s.indexBytes)
	if err == nil {
		s.index, err = chunks.Parse(caibx, head.Manifest.Root.Size)
	}
	if err != nil {
		return nil, sdk.Permanent(fmt.Errorf("read the release's index: %w; pack the release again", err))
	}
	t.report(ctx, 0, "looking for what the running release has of it")
	root := io.NewSectionReader(running, 0, t.runningSize(head.Manifest))
	if s.offsets, err = s.index.Find(endingWith(ctx, root)); ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil { // an upgrade may be the cure
		t.host.Log.Warn("cannot read all of the running slot, so more is fetched", "error", err)
	}
	return s, nil
}

// dropDamagedTail cuts the download short at its first wrong chunk. A power cut can leave a file longer than what
// had reached the disk, and without this the whole download would be lost with it.
func dropDamagedTail(ctx context.Context, name string, head artifact.Head, index chunks.Index) error {
	file, err := os.Open(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	sound, buffer := int64(0), make([]byte, index.Sizes.Max)
	for _, chunk := range index.Chunks {
		start, content := int64(len(head.Bytes))+chunk.Offset, buffer[:chunk.Size]
		if _, err := file.ReadAt(content, start); err != nil || sha256.Sum256(content) != chunk.SHA256 {
			break
		} else if ctx.Err() != nil {
			return ctx.Err()
		}
		sound = start + chunk.Size
	}
	return os.Truncate(name, sound)
}

func indexFile(index artifact.Blob) string { return path.Join(indexDir, index.SHA256) }

// keepIndex returns a release's index, and leaves it on the disk.
func keepIndex(ctx context.Context, host *sdk.Host, from download.Source, want artifact.Blob) ([]byte, error) {
	file := host.Path(indexFile(want))
	resumed, err := download.Resume(ctx, from, file, want.Size, nil)
	if err != nil {
		return nil, err
	}
	content, err := os.ReadFile(file)
	if err != nil || fmt.Sprintf("%x", sha256.Sum256(content)) == want.SHA256 {
		return content, err
	}
	if err := durable.Remove(file); err != nil {
		return nil, err
	} else if resumed {
		return keepIndex(ctx, host, from, want)
	}
	return nil, sdk.Permanent(errors.New("the file is damaged: its index is not the signed one; copy it again"))
}

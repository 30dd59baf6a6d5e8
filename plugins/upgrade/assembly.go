package upgrade

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"slices"
	"sort"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/download"
	"keelson.dev/keelson/sdk/private/download/chunks"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

// assembly is a release's file as a source, made of the running slot's chunks and of those that it lacks.
type assembly struct {
	head artifact.Head
	seed *seed
	slot io.ReaderAt
	// remote has the new root.
	remote download.Source
}

// Open reads to the end of the file, whatever the length.
func (a assembly) Open(ctx context.Context, offset, _ int64) (*download.Body, error) {
	reader := &assembler{assembly: a, ctx: ctx, position: offset, buffer: make([]byte, a.seed.index.Sizes.Max)}
	return &download.Body{ReadCloser: reader, Size: a.head.FileSize(), Ranged: true}, nil
}

type assembler struct {
	assembly
	ctx context.Context
	// pending is what has been made and not read. It ends at position.
	pending, buffer []byte
	position        int64
	// run is the answer to one request for missing chunks that follow each other, up to runEnd in the root.
	run    io.ReadCloser
	runEnd int64
}

func (a *assembler) Read(data []byte) (read int, err error) {
	if len(a.pending) == 0 {
		if a.pending, err = a.next(); err != nil {
			return 0, err
		}
		a.position += int64(len(a.pending))
	}
	read = copy(data, a.pending)
	a.pending = a.pending[read:]
	return read, nil
}

func (a *assembler) next() ([]byte, error) {
	manifest := a.head.Manifest
	switch inRoot := a.position - int64(len(a.head.Bytes)); {
	case inRoot < 0:
		return a.head.Bytes[a.position:], nil
	case inRoot < manifest.Root.Size:
		all := a.seed.index.Chunks
		rest := all[sort.Search(len(all), func(i int) bool { return all[i].Offset+all[i].Size > inRoot }):]
		content, err := a.chunk(rest)
		if err != nil {
			return nil, err
		}
		return content[inRoot-rest[0].Offset:], nil
	case inRoot < manifest.Stored.Size:
		return a.seed.indexBytes[inRoot-manifest.Root.Size:], nil
	case a.position < a.head.FileSize():
		return make([]byte, a.head.FileSize()-a.position), nil // tar ends with zeros
	}
	return nil, io.EOF
}

// chunk returns the first of the chunks, checked against the signed index.
func (a *assembler) chunk(rest []chunks.Chunk) ([]byte, error) {
	chunk, content := rest[0], a.buffer[:rest[0].Size]
	if offset, found := a.seed.offsets[chunk.SHA256]; found {
		if _, err := a.slot.ReadAt(content, offset); err == nil && sha256.Sum256(content) == chunk.SHA256 {
			return content, nil
		}
		delete(a.seed.offsets, chunk.SHA256) // the flash may be failing
	}
	if chunk.Offset >= a.runEnd {
		if err := a.request(rest); err != nil {
			return nil, err
		}
	}
	if _, err := io.ReadFull(a.run, content); err != nil {
		// Without %w, since a connection that ends early is not the end of the file.
		return nil, fmt.Errorf("fetch the chunk at byte %d of the root: %s", chunk.Offset, err.Error())
	}
	if sha256.Sum256(content) != chunk.SHA256 {
		return nil, sdk.Permanent(fmt.Errorf(
			"the file is damaged: the chunk at byte %d of its root is not the signed one; copy it again", chunk.Offset))
	}
	return content, nil
}

func (a *assembler) request(rest []chunks.Chunk) error {
	_ = a.Close() // it has been read to its end
	a.run, a.runEnd = nil, a.head.Manifest.Root.Size
	if at := slices.IndexFunc(rest, a.seed.has); at >= 0 {
		a.runEnd = rest[at].Offset
	}
	body, err := a.remote.Open(a.ctx, rest[0].Offset, a.runEnd-rest[0].Offset)
	if err == nil {
		a.run = body
	}
	return err
}

func (a *assembler) Close() error {
	if a.run == nil {
		return nil
	}
	return a.run.Close()
}

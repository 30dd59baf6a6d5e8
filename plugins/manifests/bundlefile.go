package manifests

import (
	"context"
	"errors"
	"io"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/appbundle"
	"keelson.dev/keelson/sdk/private/download"
)

// headStep is how much of a head is asked for at a time. Most are shorter.
const headStep = 16 << 10

// bundleFile reads only the parts of a bundle that are needed, in the file's order.
// From a server that knows no ranges, it reads the file once.
type bundleFile struct {
	from download.Source
	// size is that of the whole file, or -1 if it is unknown.
	size int64
	// stream is open at position, if the server knows no ranges.
	stream   io.ReadCloser
	position int64
}

func (f *bundleFile) close() {
	if f.stream != nil {
		_ = f.stream.Close() // it was only read
	}
}

func (f *bundleFile) open(ctx context.Context, offset, length int64) (io.ReadCloser, error) {
	if f.stream == nil {
		body, err := f.from.Open(ctx, offset, length)
		if err != nil {
			return nil, err
		} else if f.size = body.Size; body.Ranged {
			return body, nil
		}
		_ = body.Close() // it was not read
	}
	if f.stream == nil || offset < f.position {
		f.close()
		body, err := f.from.Open(ctx, offset, download.ToEnd)
		if err != nil {
			return nil, err
		}
		f.stream, f.position = body, offset
	}
	if _, err := io.CopyN(io.Discard, f, offset-f.position); err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	return io.NopCloser(io.LimitReader(f, length)), nil
}

// Read reads the stream.
func (f *bundleFile) Read(data []byte) (int, error) {
	read, err := f.stream.Read(data)
	f.position += int64(read)
	return read, err
}

func (f *bundleFile) readHead(ctx context.Context) (appbundle.Head, error) {
	reader := &headReader{ctx: ctx, file: f}
	defer reader.close()
	head, err := appbundle.ReadHead(reader)
	switch {
	case errors.Is(err, appbundle.ErrNotBundle):
		return head, sdk.Permanent(err)
	case err == nil && f.size >= 0 && f.size != head.FileSize:
		return head, download.WrongSize(f.size, head.FileSize)
	}
	return head, err
}

// headReader reads a file from its start, a step at a time.
type headReader struct {
	ctx         context.Context
	file        *bundleFile
	step        io.ReadCloser
	offset, end int64
}

func (r *headReader) Read(data []byte) (read int, err error) {
	if r.offset == r.end {
		r.close()
		if r.step, err = r.file.open(r.ctx, r.offset, headStep); err != nil {
			return 0, err
		}
		r.end += headStep
	}
	read, err = r.step.Read(data)
	if r.offset += int64(read); errors.Is(err, io.EOF) && r.offset == r.end {
		err = nil
	}
	return read, err
}

func (r *headReader) close() {
	if r.step != nil {
		_ = r.step.Close() // it was only read
	}
}

// section is one blob of a bundle, as a [download.Source].
type section struct {
	file *bundleFile
	appbundle.Extent
}

// Open reads to the section's end, whatever the length.
func (s section) Open(ctx context.Context, offset, _ int64) (*download.Body, error) {
	content, err := s.file.open(ctx, s.Offset+offset, s.Size-offset)
	if err != nil {
		return nil, err
	}
	return &download.Body{ReadCloser: content, Size: s.Size, Ranged: true}, nil
}

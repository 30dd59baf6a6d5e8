package archive

import (
	"archive/tar"
	"bufio"
	"bytes"
	"context"
	"errors"
	"io"
	"os"

	"github.com/containerd/platforms"
)

// worthSkipping is the size from which a member is left unread if possible.
const worthSkipping = 64 << 10

// Stream reads the members of a compressed archive in order.
type Stream struct {
	file    *os.File
	plain   io.ReadCloser
	entries *tar.Reader
}

// OpenStream starts at the first member of a compressed archive.
func OpenStream(path string) (*Stream, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	plain, err := decompress(file)
	if err != nil {
		_ = file.Close()
		return nil, explain(err)
	}
	return &Stream{file: file, plain: plain, entries: tar.NewReader(plain)}, nil
}

// Next moves to the next file and returns its name, or [io.EOF].
func (s *Stream) Next() (string, error) {
	for {
		header, err := s.entries.Next()
		if err != nil {
			return "", explain(err)
		}
		if header.Typeflag == tar.TypeReg {
			return clean(header.Name), nil
		}
	}
}

// Read reads the current file.
func (s *Stream) Read(p []byte) (int, error) {
	n, err := s.entries.Read(p)
	return n, explain(err)
}

// Close releases the file and the decoder.
func (s *Stream) Close() {
	_ = s.file.Close() // it was only read
	_ = s.plain.Close()
}

// scanStream keeps the documents that go by, and stops as soon as they describe
// every image: an archive that has them first is hardly read at all.
func scanStream(
	ctx context.Context, path string, platform platforms.MatchComparer, advance func(int),
) (*contents, error) {
	stream, err := OpenStream(path)
	if err != nil {
		return nil, err
	}
	defer stream.Close()
	list := newListing()
	var kept readBudget
	body := bufio.NewReaderSize(nil, bufferSize)
	for {
		header, err := list.nextFile(stream.entries)
		if errors.Is(err, io.EOF) {
			return resolve(list, platform)
		} else if err != nil {
			return nil, err
		}
		if header.Size >= worthSkipping {
			soFar := &ociReader{from: list, platform: platform, partial: true}
			if found, err := soFar.contents(); err == nil && found.named() {
				return found, nil
			}
		}
		body.Reset(&watchedReader{ctx: ctx, from: stream, advance: advance})
		if list.files[clean(header.Name)], err = passMember(header, body, &kept); err != nil {
			return nil, err
		}
	}
}

// passMember reads a member to its end, and keeps what may be asked of it.
func passMember(header *tar.Header, body *bufio.Reader, kept *readBudget) (member, error) {
	passed := member{name: clean(header.Name), size: header.Size}
	head, err := body.Peek(int(min(headSize, header.Size)))
	if err != nil {
		return passed, err
	}
	head = bytes.TrimSpace(head)
	if header.Size <= documentLimit && len(head) > 0 && (head[0] == '{' || head[0] == '[') {
		if err := kept.spend(header.Size); err != nil {
			return passed, err
		}
		content, err := io.ReadAll(body)
		passed.open = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(content)), nil }
		return passed, err
	}
	if passed.layer, err = examineLayer(passed.name, body); err != nil {
		return passed, err
	}
	_, err = io.Copy(io.Discard, body)
	return passed, err
}

type watchedReader struct {
	ctx     context.Context
	from    io.Reader
	advance func(int)
}

func (r *watchedReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	n, err := r.from.Read(p)
	r.advance(n)
	return n, err
}

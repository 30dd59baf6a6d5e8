package archive

import (
	"archive/tar"
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/containerd/platforms"

	"keelson.dev/keelson/sdk/private/textfile"
)

// The limits of one archive, far above real use. They bound what listing it costs.
const (
	// documentLimit is the most that containerd accepts for a manifest or config.
	documentLimit = 20 << 20
	// documentsLimit is for all of them together. Each counts as at least leastCost.
	documentsLimit, leastCost = 64 << 20, 4 << 10
	memberLimit               = 100_000
	// nameLimit is Linux's for a file's name, and twice what a blob's takes.
	nameLimit      = 255
	expansionLimit = 256 << 30
)

// readBudget counts the documents that are read.
type readBudget struct{ spent int64 }

func (a *readBudget) spend(size int64) error {
	if a.spent += max(size, leastCost); a.spent > documentsLimit {
		return fmt.Errorf("its indexes, manifests and configs come to more than the limit of %d MiB", documentsLimit>>20)
	}
	return nil
}

// errAbsent is wrapped with the name of a member that an archive lacks.
var errAbsent = errors.New("is not in it")

// member is a file in an archive.
type member struct {
	name         string
	size, offset int64
	// open is nil for a member whose bytes went by in a stream.
	open func() (io.ReadCloser, error)
	// layer is known instead for such a member.
	layer layerFacts
}

// members finds a member by name.
type members interface {
	find(name string) (member, error)
}

func read(from members, name string) ([]byte, error) {
	found, err := from.find(name)
	if err != nil {
		return nil, err
	}
	if found.open == nil || found.size > documentLimit {
		return nil, fmt.Errorf("%s is not a JSON document of at most %d MiB", name, documentLimit>>20)
	}
	reader, err := found.open()
	if err != nil {
		return nil, err
	}
	defer func() { _ = reader.Close() }()
	return io.ReadAll(reader)
}

type folder string

func (f folder) find(name string) (member, error) {
	file := filepath.Join(string(f), clean(name))
	info, err := os.Stat(file)
	if errors.Is(err, fs.ErrNotExist) {
		return member{}, fmt.Errorf("%s %w", name, errAbsent)
	} else if err != nil {
		return member{}, err
	}
	if textfile.IsLFSPointer(file) {
		return member{}, fmt.Errorf("%s: %w", name, textfile.ErrLFSPointer)
	}
	open := func() (io.ReadCloser, error) { return os.Open(file) }
	return member{name: clean(name), size: info.Size(), open: open}, nil
}

// listing is the members of a tar.
type listing struct {
	files map[string]member
	// links is how "docker save" stores a layer that occurs twice.
	links map[string]string
	// size adds up the members.
	size int64
}

func newListing() *listing {
	return &listing{files: map[string]member{}, links: map[string]string{}}
}

// nextFile moves to the next regular file, or returns [io.EOF]. On the way it
// notes links and enforces the limits.
func (l *listing) nextFile(entries *tar.Reader) (*tar.Header, error) {
	for {
		header, err := entries.Next()
		switch {
		case err != nil:
			return nil, err
		case len(l.files)+len(l.links) >= memberLimit:
			return nil, fmt.Errorf("it has more than the limit of %d files", memberLimit)
		case max(len(header.Name), len(header.Linkname)) > nameLimit:
			return nil, fmt.Errorf("the name %.40q… is longer than the limit of %d bytes", header.Name, nameLimit)
		case header.Size > expansionLimit-l.size:
			return nil, fmt.Errorf("it expands to more than the limit of %d GiB", expansionLimit>>30)
		}
		l.size += max(header.Size, 0)
		switch name := clean(header.Name); header.Typeflag {
		case tar.TypeReg:
			return header, nil
		case tar.TypeSymlink:
			l.links[name] = clean(path.Join(path.Dir(name), header.Linkname))
		case tar.TypeLink:
			l.links[name] = clean(header.Linkname)
		}
	}
}

func (l *listing) find(name string) (member, error) {
	next := clean(name)
	for range len(l.links) + 1 {
		if found, ok := l.files[next]; ok {
			return found, nil
		}
		next = l.links[next]
	}
	return member{}, fmt.Errorf("%s %w", name, errAbsent)
}

// clean also keeps a name from leading out of its archive.
func clean(name string) string { return strings.TrimPrefix(path.Clean("/"+name), "/") }

// scanTar seeks from header to header.
func scanTar(name string, platform platforms.MatchComparer) (*contents, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	list, entries := newListing(), tar.NewReader(file)
	for {
		header, err := list.nextFile(entries)
		if errors.Is(err, io.EOF) {
			return resolve(list, platform)
		} else if err != nil {
			return nil, err
		}
		offset, err := file.Seek(0, io.SeekCurrent)
		if err != nil {
			return nil, err
		}
		open := func() (io.ReadCloser, error) {
			return io.NopCloser(io.NewSectionReader(file, offset, header.Size)), nil
		}
		list.files[clean(header.Name)] = member{name: clean(header.Name), size: header.Size, offset: offset, open: open}
	}
}

// OpenLayerTar is [Archive.OpenLayer], but decompresses the layer, and tells advance of the bytes.
func (a *Archive) OpenLayerTar(ctx context.Context, layer Layer, advance func(bytes int)) (io.ReadCloser, error) {
	blob, err := a.OpenLayer(layer)
	if err != nil {
		return nil, err
	}
	buffered := bufio.NewReaderSize(&watchedReader{ctx: ctx, from: blob, advance: advance}, bufferSize)
	plain := io.NopCloser(buffered)
	if head, _ := buffered.Peek(headSize); formatOf(head).Compressed() { // the next read meets the same error
		if plain, err = decompress(buffered); err != nil {
			return nil, errors.Join(err, blob.Close())
		}
	}
	return layerTar{plain, blob}, nil
}

type layerTar struct {
	io.ReadCloser
	blob io.Closer
}

func (l layerTar) Close() error { return errors.Join(l.ReadCloser.Close(), l.blob.Close()) }

// OpenLayer reads a layer of an archive that is not compressed.
func (a *Archive) OpenLayer(layer Layer) (io.ReadCloser, error) {
	name := a.Path
	if a.Format == Folder {
		name = filepath.Join(a.Path, layer.Member)
	}
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	return struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(file, layer.Offset, layer.Descriptor.Size), file}, nil
}

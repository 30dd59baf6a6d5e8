// Package boltdb guards against damaged bbolt databases, such as etcd's and containerd's.
package boltdb

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"os"
	"slices"

	"go.etcd.io/bbolt"
)

// bbolt's layout: a page has a header and then a table of elements. A bucket's
// value begins with the number of its root page, or with 0 and then the page itself.
const (
	pageHeaderSize, elementSize, bucketHeaderSize = 16, 16, 16

	branchPage, leafPage = 1, 2
	bucketElement        = 1
)

// RequireTree refuses a database in which a page can be reached twice. bbolt
// follows a cycle until its stack or the memory runs out, which no recover catches.
func RequireTree(tx *bbolt.Tx) error {
	return RequireTreeIn(tx, func([]string) bool { return true })
}

// RequireTreeIn is [RequireTree] for a reader that opens only some buckets, so
// that damage elsewhere does not count. A path is the names of nested buckets.
func RequireTreeIn(tx *bbolt.Tx, opens func(path []string) bool) error {
	file, err := os.Open(tx.DB().Path())
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	pages := pageReader{io.NewSectionReader(file, 0, tx.Size()), int64(tx.DB().Info().PageSize)}
	seen := map[int64]bool{}
	for queue := []link{{at: int64(tx.Cursor().Bucket().Root()) * pages.size}}; len(queue) > 0; queue = queue[1:] {
		at, path := queue[0].at, queue[0].path
		if seen[at] {
			return fmt.Errorf("page %d is linked more than once", at/pages.size)
		}
		seen[at] = true
		children, err := pages.children(at)
		if err != nil {
			return fmt.Errorf("page %d: %w", at/pages.size, err)
		}
		for _, child := range children {
			if child.path = slices.Concat(path, child.path); len(child.path) == len(path) || opens(child.path) {
				queue = append(queue, child)
			}
		}
	}
	return nil
}

// link is the offset of a page, and the buckets that are entered on the way to it.
type link struct {
	at   int64
	path []string
}

type pageReader struct {
	file io.ReaderAt
	size int64
}

func (p pageReader) read(at int64, into any) error {
	return binary.Read(io.NewSectionReader(p.file, at, int64(binary.Size(into))), binary.NativeEndian, into)
}

// children returns the pages that the one at an offset links to.
func (p pageReader) children(at int64) ([]link, error) {
	var header struct {
		_           uint64
		Kind, Count uint16
	}
	if err := p.read(at, &header); err != nil {
		return nil, err
	}
	switch table := at + pageHeaderSize; {
	case header.Kind == leafPage:
		return p.buckets(table, header.Count)
	case header.Kind == branchPage && header.Count > 0 && at%p.size == 0:
		return p.branches(table, header.Count)
	}
	return nil, fmt.Errorf("its header is invalid: type %#x, with %d elements", header.Kind, header.Count)
}

func (p pageReader) branches(table int64, count uint16) (children []link, err error) {
	elements := make([]struct{ _, Page int64 }, count)
	err = p.read(table, elements)
	for _, element := range elements {
		children = append(children, link{at: element.Page * p.size})
	}
	return children, err
}

func (p pageReader) buckets(table int64, count uint16) (roots []link, _ error) {
	elements := make([]struct{ Flags, Offset, KeySize, _ uint32 }, count)
	if err := p.read(table, elements); err != nil {
		return nil, err
	}
	for i, element := range elements {
		if element.Flags&bucketElement == 0 {
			continue
		}
		if element.KeySize > bbolt.MaxKeySize {
			return nil, fmt.Errorf("it has a key of %d bytes", element.KeySize)
		}
		key := table + int64(i)*elementSize + int64(element.Offset)
		name, value := make([]byte, element.KeySize), key+int64(element.KeySize)
		var root int64
		if err := cmp.Or(p.read(key, name), p.read(value, &root)); err != nil {
			return nil, err
		}
		at := root * p.size
		if root == 0 {
			at = value + bucketHeaderSize
		}
		roots = append(roots, link{at, []string{string(name)}})
	}
	return roots, nil
}

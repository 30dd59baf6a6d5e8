package rootimage

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
)

const (
	wholeRoot = "a whole root filesystem, as `keelson-image build --format squashfs` makes"
	// headSize reaches past btrfs's superblock, which lies the furthest in.
	headSize = 68 << 10
)

// kind is a sort of file, known by the magic bytes at an offset.
type kind struct {
	name   string
	offset int
	magic  string
	// size is how long the superblock says that the filesystem is.
	size func(head []byte) uint64
	// open is nil where the files cannot be looked at.
	open func(ctx context.Context, file string) (filesystem, error)
}

func (k kind) matches(head []byte) bool { return bytes.HasPrefix(head[k.offset:], []byte(k.magic)) }

func filesystems() []kind {
	le, be := binary.LittleEndian, binary.BigEndian
	return []kind{
		{"squashfs", 0, "hsqs", func(h []byte) uint64 { return le.Uint64(h[40:]) }, openSquashfs},
		{"XFS", 0, "XFSB", func(h []byte) uint64 { return be.Uint64(h[8:]) * uint64(be.Uint32(h[4:])) }, nil},
		{"cramfs", 0, "\x45\x3d\xcd\x28", func(h []byte) uint64 { return uint64(le.Uint32(h[4:])) }, nil},
		{"LUKS volume", 0, "LUKS\xba\xbe", func([]byte) uint64 { return headSize }, nil},
		{"EROFS", 1024, "\xe2\xe1\xf5\xe0", func(h []byte) uint64 {
			return uint64(le.Uint32(h[1060:])) << h[1036]
		}, nil},
		{"F2FS", 1024, "\x10\x20\xf5\xf2", func(h []byte) uint64 { return le.Uint64(h[1060:]) << h[1040] }, nil},
		{"btrfs", 0x10040, "_BHRfS_M", func(h []byte) uint64 { return le.Uint64(h[0x10070:]) }, nil},
		// Last, since two bytes may match by chance.
		{"ext filesystem", 1080, "\x53\xef", func(h []byte) uint64 {
			return uint64(le.Uint32(h[1028:])) << 10 << h[1048]
		}, openExt},
	}
}

// mistakes are what gets given in place of a root.
func mistakes() []kind {
	const packed = "compressed as a whole, and has to be unpacked first"
	return []kind{
		{name: "a release already", magic: "manifest.json\x00"},
		{name: "a tar archive, such as an overlay", offset: 257, magic: "ustar"},
		{name: "a whole disk, with a partition table", offset: 512, magic: "EFI PART"},
		{name: "a Git LFS pointer, which `git lfs pull` replaces", magic: "version https://git-lfs"},
		{name: packed, magic: "\x1f\x8b\x08"}, {name: packed, magic: "\xfd7zXZ"},
		{name: packed, magic: "\x28\xb5\x2f\xfd"}, {name: packed, magic: "BZh"},
	}
}

// identify returns the filesystem in a file, and fails if it is truncated.
func identify(name string) (kind, error) {
	file, err := os.Open(name)
	if err != nil {
		return kind{}, err
	}
	defer func() { _ = file.Close() }()
	head := make([]byte, headSize)
	if _, err := file.ReadAt(head, 0); err != nil && !errors.Is(err, io.EOF) {
		return kind{}, fmt.Errorf("%w; give %s", err, wholeRoot)
	}
	size, err := file.Seek(0, io.SeekEnd) // which a block device answers too
	if err != nil {
		return kind{}, err
	}
	for _, k := range mistakes() {
		if k.matches(head) {
			return k, fmt.Errorf("it is %s; give %s", k.name, wholeRoot)
		}
	}
	for _, k := range filesystems() {
		if !k.matches(head) {
			continue
		}
		if want := k.size(head); want == 0 || want > uint64(size) {
			return k, fmt.Errorf("the %s is truncated: it has %d of its %d bytes; copy or build it again",
				k.name, size, want)
		}
		return k, nil
	}
	return kind{}, fmt.Errorf("its %d bytes are no filesystem; give %s", size, wholeRoot)
}

// filesystem takes absolute paths that lead through no link.
type filesystem interface {
	// stat fails with [fs.ErrNotExist] for what is not there.
	stat(ctx context.Context, name string) (entry, error)
	// read takes a path, or the id of a regularFile.
	read(ctx context.Context, name string) (string, error)
	// walk lists the regular files below a folder, and follows no link. What is no folder has none.
	walk(ctx context.Context, dir string) ([]regularFile, error)
}

type regularFile struct {
	path, id string
	size     int
}

type entry struct {
	// target is set for a link.
	target  string
	regular bool
	size    int
}

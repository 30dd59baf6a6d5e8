package output

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/image/internal/run"
)

const (
	// VerityBlock is the unit in which a root is hashed.
	VerityBlock = 4096
	// squashfsBlock is mksquashfs's default. A file of whole blocks shares none with another.
	squashfsBlock = 128 << 10
)

var printedHash = regexp.MustCompile(`Root hash:\s+([0-9a-f]{64})`)

// Verity says how dm-verity checks a root, whose hash tree follows its last block.
type Verity struct {
	RootHash string
	Blocks   int64
}

// BootFile is a file of a root that contains the root's own hash. No hash can cover itself, so the file's blocks are
// hashed as zeros and filled afterwards. A boot loader reads the real content, and the running system zeros.
type BootFile struct {
	Path string
	// Room is the most that the content may take.
	Room int64
	// Content is followed by Filler up to the file's size.
	Content func(Verity) ([]byte, error)
	Filler  byte
}

func (f BootFile) size() int64 { return (f.Room + squashfsBlock - 1) / squashfsBlock * squashfsBlock }

// VerifiedSquashfs is [Squashfs] with boot files, and a hash tree at the end.
func VerifiedSquashfs(ctx context.Context, out string, files Archiver, compression string, boot []BootFile) error {
	// The margins keep other files out of the blocks in which the boot files begin and end.
	margin := func(name string) []BootFile {
		return []BootFile{{Path: "/boot/.margin-" + name, Room: 1, Content: func(Verity) ([]byte, error) { return nil, nil }}}
	}
	reserved := reservation{slices.Concat(margin("before"), boot, margin("after")), files}
	if err := Squashfs(ctx, out, reserved, compression); err != nil {
		return err
	}
	image, err := os.OpenFile(out, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	return errors.Join(reserved.fill(ctx, image), image.Close())
}

// reservation puts the boot files before all others, and gives them content that cannot be compressed.
// So mksquashfs stores them as they are, end to end, just after its superblock.
type reservation struct {
	boot []BootFile
	rest Archiver
}

func noise() io.Reader { return rand.NewChaCha8([32]byte{}) }

func (r reservation) WriteTar(w io.Writer) error {
	archive, content := tar.NewWriter(w), noise()
	for _, file := range r.boot {
		header := &tar.Header{Name: strings.TrimPrefix(file.Path, "/"), Mode: 0o644, Size: file.size()}
		if err := archive.WriteHeader(header); err != nil {
			return err
		}
		if _, err := io.CopyN(archive, content, file.size()); err != nil {
			return err
		}
	}
	if err := archive.Flush(); err != nil {
		return err
	}
	return r.rest.WriteTar(w)
}

func (r reservation) fill(ctx context.Context, image *os.File) error {
	offset, err := r.clear(image)
	if err != nil {
		return err
	}
	verity, err := appendHashTree(ctx, image)
	if err != nil {
		return err
	}
	for _, file := range r.boot {
		content, err := file.Content(verity)
		if err != nil {
			return err
		}
		spare := int(file.size()) - len(content)
		if spare < 0 {
			return fmt.Errorf("%s takes %d bytes, and the root has room for %d", file.Path, len(content), file.size())
		}
		if _, err := image.WriteAt(append(content, bytes.Repeat([]byte{file.Filler}, spare)...), offset); err != nil {
			return err
		}
		offset += file.size()
	}
	return nil
}

// clear overwrites the boot files with zeros, and returns where they begin.
func (r reservation) clear(image *os.File) (int64, error) {
	var size int64
	for _, file := range r.boot {
		size += file.size()
	}
	want, found := make([]byte, size), make([]byte, size+VerityBlock)
	_, _ = noise().Read(want) // it never fails
	if _, err := image.ReadAt(found, 0); err != nil && !errors.Is(err, io.EOF) {
		return 0, err
	}
	offset := bytes.Index(found, want[:VerityBlock])
	if offset < 0 || !bytes.HasPrefix(found[offset:], want) {
		return 0, errors.New("this mksquashfs does not store files in the order given; use squashfs-tools 4.5 or later")
	}
	clear(want)
	_, err := image.WriteAt(want, int64(offset))
	return int64(offset), err
}

func appendHashTree(ctx context.Context, image *os.File) (Verity, error) {
	size, err := image.Seek(0, io.SeekEnd) // which mksquashfs has padded to a whole block
	if err != nil {
		return Verity{}, err
	}
	verity := Verity{Blocks: size / VerityBlock}
	// There is no superblock, since nothing would vouch for it, and no salt, so that builds can be repeated.
	printed, err := run.Output(tool(ctx, "veritysetup", "format", "--no-superblock", "--salt=-", "--hash=sha256",
		"--data-block-size="+strconv.Itoa(VerityBlock), "--hash-block-size="+strconv.Itoa(VerityBlock),
		fmt.Sprint("--data-blocks=", verity.Blocks), fmt.Sprint("--hash-offset=", size), "--", image.Name(), image.Name()))
	if err != nil {
		return Verity{}, fmt.Errorf("hash the root: %w", err)
	}
	match := printedHash.FindStringSubmatch(printed)
	if match == nil {
		return Verity{}, fmt.Errorf("veritysetup printed no root hash:\n%s", printed)
	}
	verity.RootHash = match[1]
	return verity, nil
}

// Argument is the kernel's argument from which the initramfs sets dm-verity up.
func (v Verity) Argument() string { return fmt.Sprintf("keelson.verity=%s:%d", v.RootHash, v.Blocks) }

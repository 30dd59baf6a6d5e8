package disks

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strconv"

	"keelson.dev/keelson/sdk"
)

const (
	// labelPrefix and as much of the name as fits are a filesystem's label.
	labelPrefix, labelSize = "keelson:", 16
	// tailSize is left out of the filesystem, so that mkfs does not write over the note.
	tailSize = 1 << 20
	// noteSize is one sector, which a disk writes whole or not at all.
	noteSize = 512
	// maxErases is what fits in a note.
	maxErases = 32
)

// note is the first thing that is written to a disk, and is erased before the disk is first mounted. Device names
// change between boots, so only the disk itself can say that the stray data on it is that of a format.
type note struct {
	// UUID is that of the filesystem to be made.
	UUID string `json:"keelsonIsFormatting"`
	// Erases has the fingerprints of the signatures that the disk had.
	Erases []string `json:"erases,omitempty"`
}

func noteOffset(size int64) int64 { return (size - tailSize) / blockSize * blockSize }

func readNote(disk *os.File, size int64) (n note, _ error) {
	sector := make([]byte, noteSize)
	if _, err := disk.ReadAt(sector, noteOffset(size)); err != nil {
		return n, err
	}
	if json.Unmarshal(bytes.TrimRight(sector, "\x00"), &n) != nil {
		return note{}, nil
	}
	return n, nil
}

// write opens the disk exclusively, which the kernel refuses if anything has mounted or holds it, in any namespace.
func (d drive) write(host *sdk.Host, data []byte, offset int64) error {
	disk, err := os.OpenFile(host.Path(d.path()), os.O_WRONLY|os.O_EXCL, 0)
	if err != nil {
		return err
	}
	_, err = disk.WriteAt(data, offset)
	return errors.Join(err, disk.Sync(), disk.Close())
}

// format gives a drive an empty filesystem for a name. It calls record before the filesystem can be mounted.
func (d drive) format(ctx context.Context, s survey, disk string, record func(uuid string) error) error {
	host := s.host
	if err := host.Progress.Report(ctx, fmt.Sprintf("%s to be formatted", d), ""); err != nil {
		return err
	}
	n := d.note
	if !d.isUnfinished(disk) {
		n = note{UUID: newUUID(disk)}
		for _, old := range d.signatures[:min(len(d.signatures), maxErases)] {
			n.Erases = append(n.Erases, old.fingerprint())
		}
	}
	text, _ := json.Marshal(n) // plain data
	sector := append(text, make([]byte, noteSize-len(text))...)
	label := labelPrefix + disk
	for _, step := range []func() error{
		func() error {
			if _, unlocked := d.unlocked(); unlocked {
				return d.close(ctx, host)
			}
			return nil
		},
		func() error { return d.write(host, sector, noteOffset(d.Size)) },
		func() error { return run(ctx, host, "wipefs", "--all", "--quiet", host.Path(d.path())) },
		func() error { return d.makeFilesystem(ctx, s, n.UUID, label[:min(len(label), labelSize)]) },
		func() error { return record(n.UUID) },
		func() error { return d.write(host, make([]byte, noteSize), noteOffset(d.Size)) },
	} {
		if err := step(); err != nil {
			return fmt.Errorf("format %s: %w", d, err)
		}
	}
	return nil
}

// makeFilesystem gives the UUID and the label to a LUKS volume too, by which a locked disk is known.
func (d drive) makeFilesystem(ctx context.Context, s survey, uuid, label string) error {
	mkfs := func(device string, size int64) error {
		// A discard could take the note with it.
		return run(ctx, s.host, "mkfs.ext4", "-q", "-b", strconv.Itoa(blockSize), "-m", "0", "-E", "nodiscard",
			"-U", uuid, "-L", label, s.host.Path(device), strconv.FormatInt(size/blockSize, 10))
	}
	if !s.encrypts {
		return mkfs(d.path(), noteOffset(d.Size))
	}
	if err := d.encrypt(ctx, s.host, uuid, label); err != nil {
		return err
	}
	if err := d.open(ctx, s.host); err != nil {
		return err
	}
	if err := mkfs(d.mappedPath(), noteOffset(d.Size)-headerSize); err != nil {
		return err
	}
	return d.close(ctx, s.host)
}

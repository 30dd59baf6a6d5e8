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
func (d drive) format(ctx context.Context, host *sdk.Host, disk string, record func(uuid string) error) error {
	if err := host.Progress.Report(ctx, fmt.Sprintf("%s to be formatted", d), ""); err != nil {
		return err
	}
	n := d.note
	if !d.isUnfinished(disk) {
		n = note{UUID: newUUID(disk)}
		for _, s := range d.signatures[:min(len(d.signatures), maxErases)] {
			n.Erases = append(n.Erases, s.fingerprint())
		}
	}
	text, _ := json.Marshal(n) // plain data
	sector := append(text, make([]byte, noteSize-len(text))...)
	file, label := host.Path(d.path()), labelPrefix+disk
	run := func(program string, args ...string) func() error {
		return func() error {
			_, err := host.Programs.Run(ctx, sdk.Program{Name: program, Args: args})
			return err
		}
	}
	for _, step := range []func() error{
		func() error { return d.write(host, sector, noteOffset(d.Size)) },
		run("wipefs", "--all", "--quiet", file),
		// A discard could take the note with it.
		run("mkfs.ext4", "-q", "-b", strconv.Itoa(blockSize), "-m", "0", "-E", "nodiscard", "-U", n.UUID,
			"-L", label[:min(len(label), labelSize)], file, strconv.FormatInt(noteOffset(d.Size)/blockSize, 10)),
		func() error { return record(n.UUID) },
		func() error { return d.write(host, make([]byte, noteSize), noteOffset(d.Size)) },
	} {
		if err := step(); err != nil {
			return fmt.Errorf("format %s: %w", d, err)
		}
	}
	return nil
}

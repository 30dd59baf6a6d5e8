package installer

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

const (
	// markOffset is that of the boot partition's first sector, without which no firmware finds a filesystem there.
	markOffset = 1 << 20
	chunkSize  = 1 << 20
)

// mark is in that sector from the first write to the last. So one atomic write turns a disk that the installer may
// write again into one that boots.
func mark() []byte {
	sector := make([]byte, SectorSize)
	copy(sector, "Keelson's installer has begun to write this disk, and has not finished.\n")
	return sector
}

// install may be cut off anywhere, and run again.
func (i Installer) install(ctx context.Context, plan Plan, disk Disk, dropIn []byte) error {
	if err := checkUnused(disk); err != nil {
		return err
	}
	if err := writeMarkSector(disk, mark()); err != nil {
		return err
	}
	if err := writeTable(ctx, disk, plan.Partitions); err != nil {
		return err
	}
	var bootSector []byte
	for n, p := range plan.Partitions {
		i.say("Writing and verifying %s (%d of %d).", p.Name, n+1, len(plan.Partitions))
		heldBack, err := i.writePartition(disk, p)
		if err != nil {
			return fmt.Errorf("%s: %w", p.Name, err)
		}
		bootSector = append(bootSector, heldBack...)
	}
	i.say("Preparing the persistent partition.")
	if err := i.Machine.Prepare(ctx, disk, dropIn); err != nil {
		return err
	}
	return writeMarkSector(disk, bootSector)
}

// checkUnused fails if a partition is mounted, or the disk is part of a running RAID or the like.
func checkUnused(disk Disk) error {
	file, err := os.OpenFile(disk.Path, os.O_RDONLY|os.O_EXCL, 0)
	if err != nil {
		return err
	}
	return file.Close()
}

// writePartition returns what belongs in place of the mark, if that is in this partition.
func (i Installer) writePartition(disk Disk, p PlannedPartition) (heldBack []byte, _ error) {
	content, err := i.Payload.Open(p.Content.Path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = content.Close() }()
	if p.offset() == markOffset {
		heldBack = make([]byte, SectorSize)
	}
	if _, err := io.ReadFull(content, heldBack); err != nil {
		return nil, err
	}
	return heldBack, writeAt(disk, p.offset()+int64(len(heldBack)), content, func(written io.Reader) error {
		return p.Content.verify(io.MultiReader(bytes.NewReader(heldBack), written))
	})
}

func writeMarkSector(disk Disk, sector []byte) error {
	return writeAt(disk, markOffset, bytes.NewReader(sector), sameAs(sector))
}

func sameAs(want []byte) func(io.Reader) error {
	return func(written io.Reader) error {
		got, err := io.ReadAll(written)
		if err == nil && !bytes.Equal(got, want) {
			return errors.New("it differs")
		}
		return err
	}
}

func writeAt(disk Disk, offset int64, content io.Reader, verify func(written io.Reader) error) error {
	file, err := os.OpenFile(disk.Path, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	size, err := io.Copy(io.NewOffsetWriter(file, offset), content)
	if err == nil {
		err = readBack(file, offset, size, verify)
	}
	return errors.Join(err, file.Close())
}

// readBack shows verify what the disk has, and not the kernel's cache.
func readBack(file *os.File, offset, size int64, verify func(io.Reader) error) error {
	if err := errors.Join(file.Sync(), unix.Fadvise(int(file.Fd()), 0, 0, unix.FADV_DONTNEED)); err != nil {
		return err
	}
	if err := verify(io.NewSectionReader(file, offset, size)); err != nil {
		return fmt.Errorf("read back what was written: %w", err)
	}
	return nil
}

package output

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"keelson.dev/keelson/host/installer"
	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/internal/tree"
)

// Stick is an installer. It boots as the disk that it installs does, and has a copy of that disk in a further
// partition. The copy is its own, since firmware and desktops write to a boot partition.
type Stick struct {
	// Plan needs no partitions. Its DiskSize is raised to that of the disk's image.
	Plan installer.Plan
	// DropIns are the files that the plan's devices name.
	DropIns tree.Tree
	// Scratch is a private folder.
	Scratch string
}

// Convert turns a disk that [Disk.Write] has made into the stick that installs it.
// id gives the further partition its UUID.
func (s Stick) Convert(ctx context.Context, disk *os.File, id Disk) error {
	listed, err := run.Output(tool(ctx, "sfdisk", "--json", disk.Name()))
	if err != nil {
		return err
	}
	partitions, err := installer.ParseTable([]byte(listed))
	if err != nil {
		return err
	}
	payload := filepath.Join(s.Scratch, "payload.squashfs")
	if err := s.writePayload(ctx, payload, disk, partitions); err != nil {
		return err
	}
	return replaceUnused(ctx, disk, partitions, payload, id.uuid(installer.PayloadPartition))
}

func (s Stick) writePayload(ctx context.Context, out string, disk *os.File, partitions []installer.Partition) error {
	info, err := disk.Stat()
	if err != nil {
		return err
	}
	s.Plan.DiskSize = max(s.Plan.DiskSize, info.Size())
	files := tree.Merge(s.DropIns)
	for i, p := range partitions {
		content := io.NewSectionReader(disk, p.Start*installer.SectorSize, p.Size*installer.SectorSize)
		// A filesystem that is written to relies on its zeros, which a disk need not have.
		if i > 0 && i < len(partitions)-1 {
			if content, err = withoutFreeSpace(content); err != nil {
				return err
			}
		}
		copied := filepath.Join(s.Scratch, p.Name+".img")
		saved, err := save(content, copied)
		if err != nil {
			return err
		}
		files["/"+saved.Path] = tree.Node{Mode: 0o600, Source: copied}
		s.Plan.Partitions = append(s.Plan.Partitions, installer.PlannedPartition{Partition: p, Content: saved})
	}
	var plan strings.Builder
	if err := s.Plan.Encode(&plan); err != nil {
		return err
	}
	files.Text("/"+installer.PlanFile, plan.String())
	return Squashfs(ctx, out, files, Uncompressed) // the root is compressed already, and zeros take no space
}

// withoutFreeSpace keeps a MiB of the zeros at a slot's end. They may pad a root, or erase an earlier one.
func withoutFreeSpace(slot *io.SectionReader) (*io.SectionReader, error) {
	chunk, zeros := make([]byte, mib), make([]byte, mib)
	used := slot.Size()
	for ; used >= mib; used -= mib {
		if _, err := slot.ReadAt(chunk, used-mib); err != nil {
			return nil, err
		} else if !bytes.Equal(chunk, zeros) {
			break
		}
	}
	return io.NewSectionReader(slot, 0, min(used+mib, slot.Size())), nil
}

func save(content io.Reader, path string) (installer.File, error) {
	file, err := os.Create(path)
	if err != nil {
		return installer.File{}, err
	}
	saved, err := installer.Describe(filepath.Base(path), io.TeeReader(content, file))
	return saved, errors.Join(err, file.Close())
}

// replaceUnused puts the payload in place of the second slot and all that follows it.
func replaceUnused(ctx context.Context, disk *os.File, partitions []installer.Partition, payload, id string) error {
	info, err := os.Stat(payload)
	if err != nil {
		return err
	}
	kept := slices.IndexFunc(partitions, func(p installer.Partition) bool { return p.Name == "keelson-b" })
	if kept < 0 {
		return errors.New("the disk has no partition named keelson-b")
	}
	offset, size := partitions[kept].Start*installer.SectorSize, (info.Size()+mib-1)/mib*mib
	dump, err := run.Output(tool(ctx, "sfdisk", "--dump", disk.Name()))
	if err != nil {
		return err
	}
	var script strings.Builder
	for line := range strings.Lines(dump) {
		if _, entry, found := strings.Cut(line, " : start="); found && kept > 0 {
			script.WriteString("start=" + entry)
			kept--
		} else if strings.HasPrefix(line, "label") {
			script.WriteString(line)
		}
	}
	fmt.Fprintf(&script, "start=%d, size=%dMiB, type=linux, uuid=%s, name=%s\n",
		offset/installer.SectorSize, size/mib, id, installer.PayloadPartition)
	if err := errors.Join(disk.Truncate(offset), disk.Truncate(offset+size+mib)); err != nil {
		return err
	}
	cmd := tool(ctx, "sfdisk", "--quiet", "--no-reread", "--no-tell-kernel", "--lock=no", "--wipe-partitions=never",
		disk.Name())
	cmd.Stdin = strings.NewReader(script.String())
	if err := run.Quiet(cmd); err != nil {
		return err
	}
	return copyTo(disk, offset, payload)
}

package output

import (
	"bytes"
	"context"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"keelson.dev/keelson/host/installer"
	"keelson.dev/keelson/image/internal/run"
)

// oneDisk is a machine whose disk is a file.
type oneDisk installer.Disk

func (oneDisk) Identity() installer.Identity                          { return installer.Identity{} }
func (d oneDisk) Disks() []installer.Disk                             { return []installer.Disk{installer.Disk(d)} }
func (oneDisk) Prepare(context.Context, installer.Disk, []byte) error { return nil }

func TestAStickInstallsTheDiskThatItWasMadeFrom(t *testing.T) {
	need(t, "sfdisk", "mkfs.vfat", "mkfs.ext4", "mcopy", "mksquashfs", "unsquashfs")
	t.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin")
	dir := t.TempDir()
	create := func(name, content string) *os.File {
		file, err := os.Create(filepath.Join(dir, name))
		must(t, err)
		t.Cleanup(func() { _ = file.Close() })
		_, err = file.WriteString(content)
		must(t, err)
		return file
	}
	table := func(disk *os.File) []installer.Partition {
		listed, err := run.Output(tool(t.Context(), "sfdisk", "--json", disk.Name()))
		must(t, err)
		partitions, err := installer.ParseTable([]byte(listed))
		must(t, err)
		return partitions
	}
	disk := Disk{Board: "board", Loader: create("BOOTX64.EFI", "loader").Name(), SlotSize: 8 * mib}
	root := create("root", strings.Repeat("root", mib/2)).Name()
	flashed, stick, again, target := create("flashed", ""), create("stick", ""), create("again", ""), create("target", "")
	must(t, disk.Write(t.Context(), flashed, root))
	for _, file := range []*os.File{stick, again} {
		must(t, disk.Write(t.Context(), file, root))
		must(t, Stick{Scratch: t.TempDir()}.Convert(t.Context(), file, disk))
	}
	if err := run.Quiet(tool(t.Context(), "cmp", stick.Name(), again.Name())); err != nil {
		t.Errorf("two sticks differ: %v", err)
	}
	own := table(stick)
	if len(own) != 3 || own[1] != table(flashed)[1] || own[2].Name != installer.PayloadPartition {
		t.Fatalf("the stick has the partitions %v", own)
	}

	payload := filepath.Join(dir, "payload")
	must(t, run.Quiet(tool(t.Context(), "unsquashfs", "-dest", payload,
		"-offset", strconv.FormatInt(own[2].Start*installer.SectorSize, 10), stick.Name())))
	info, err := flashed.Stat()
	must(t, err)
	must(t, target.Truncate(info.Size()))
	machine := oneDisk{Name: "sda", Path: target.Name(), Size: info.Size(), SectorSize: installer.SectorSize}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	must(t, installer.Installer{Payload: os.DirFS(payload), Machine: machine, Console: stopOnWait(cancel)}.Run(ctx))
	for i, p := range table(flashed) {
		if got := table(target)[i]; got != p {
			t.Errorf("the installed disk has %v, and the flashed one %v", got, p)
		}
		sum := func(disk *os.File) installer.File {
			content := io.NewSectionReader(disk, p.Start*installer.SectorSize, p.Size*installer.SectorSize)
			file, err := installer.Describe(p.Name, content)
			must(t, err)
			return file
		}
		if sum(target) != sum(flashed) {
			t.Errorf("%s differs between the installed disk and the flashed one", p.Name)
		}
	}
}

// stopOnWait is a console that ends an installer which has found no disk.
type stopOnWait context.CancelFunc

func (stop stopOnWait) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("Waiting")) {
		stop()
	}
	return len(line), nil
}

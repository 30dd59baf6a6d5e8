package output

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/internal/tree"
)

const (
	mib = 1 << 20
	// bootSize is just enough for FAT32, which every firmware reads.
	bootSize = 64 * mib
	// dataSize is where the persistent partition starts out.
	dataSize = 192 * mib
	// DiskOverhead is what a disk needs beside its slots and its persistent partition.
	DiskOverhead = mib + bootSize + mib

	grubEnvSize = 1024
)

//go:embed grub.cfg
var grubConfig string

// Disk is a bootable GPT disk: GRUB, two root slots and a persistent partition.
type Disk struct {
	// Board gives the partitions their UUIDs, which so stay the same across releases.
	Board string
	// Loader is GRUB's EFI program, under the name that the firmware looks for.
	Loader   string
	SlotSize int64
}

// rootOffset is where slot a begins.
const rootOffset = mib + bootSize

// Write makes the disk in out, with the squashfs root in slot a. Unused space stays sparse.
func (d Disk) Write(ctx context.Context, out *os.File, root string) error {
	dataOffset := rootOffset + 2*d.SlotSize
	if err := out.Truncate(dataOffset + dataSize + mib); err != nil {
		return err
	}
	for _, step := range []func() error{
		func() error { return d.partition(ctx, out.Name()) },
		func() error { return d.WriteSystem(ctx, out, root) },
		func() error { return d.writeData(ctx, out.Name(), dataOffset) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// WriteSystem gives a disk that Write made a fresh boot partition, and root in slot a. The rest stays.
func (d Disk) WriteSystem(ctx context.Context, out *os.File, root string) error {
	if err := d.writeBoot(ctx, out.Name()); err != nil {
		return err
	}
	return copyTo(out, rootOffset, root)
}

func (d Disk) uuid(of string) string {
	return uuid.NewSHA1(uuid.NameSpaceURL, []byte("https://keelson.dev/disk/"+d.Board+"/"+of)).String()
}

func (d Disk) partition(ctx context.Context, file string) error {
	script := "label: gpt\nlabel-id: " + d.uuid("disk") + "\n"
	for _, p := range []struct {
		name, kind string
		size       int64
	}{
		{"keelson-boot", "uefi", bootSize}, {"keelson-a", "linux", d.SlotSize}, {"keelson-b", "linux", d.SlotSize},
		{"keelson-data", "linux", dataSize},
	} {
		script += fmt.Sprintf("size=%dMiB, type=%s, uuid=%s, name=%s\n", p.size/mib, p.kind, d.uuid(p.name), p.name)
	}
	cmd := tool(ctx, "sfdisk", "--quiet", "--no-reread", "--no-tell-kernel", "--lock=no", file)
	cmd.Stdin = strings.NewReader(script)
	return run.Quiet(cmd)
}

func (d Disk) writeBoot(ctx context.Context, file string) error {
	scratch, err := os.MkdirTemp("", "keelson-boot-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	files := tree.Tree{}
	files.Program("/EFI/BOOT/"+filepath.Base(d.Loader), d.Loader)
	files.Text("/grub/grub.cfg", grubConfig)
	files.Text("/grub/grubenv", grubEnv("keelson_slot=a\n"))
	files.Text("/grub/stopped", "0") // so that no shutdown has to make a file
	if files, err = files.Complete(); err != nil {
		return err
	}
	dir := filepath.Join(scratch, "boot")
	format := tool(ctx, "mkfs.vfat", "--invariant", "-F32", "-s1", "--offset", strconv.Itoa(mib/512),
		file, strconv.Itoa(bootSize/1024))
	if err := errors.Join(files.WriteDir(dir), run.Quiet(format)); err != nil {
		return err
	}
	for _, name := range files.Paths() { // one by one, since a folder's order varies
		cmd := tool(ctx, "mcopy", "-i", "/dev/fd/3@@1M", filepath.Join(dir, name), "::"+name)
		if files[name].Mode.IsDir() {
			cmd = tool(ctx, "mmd", "-i", "/dev/fd/3@@1M", "::"+name)
		}
		if err := runOn(cmd, file); err != nil {
			return err
		}
	}
	return nil
}

// runOn passes the disk as descriptor 3, since mtools gives meaning to "@@" in a name.
func runOn(cmd *exec.Cmd, file string) error {
	disk, err := os.OpenFile(file, os.O_RDWR, 0)
	if err != nil {
		return err
	}
	cmd.ExtraFiles = []*os.File{disk}
	cmd.Env = append(cmd.Env, "MTOOLS_SKIP_CHECK=1", "MTOOLS_NO_VFAT=0", "SOURCE_DATE_EPOCH="+strconv.Itoa(tree.Epoch))
	return errors.Join(run.Quiet(cmd), disk.Close())
}

// grubEnv returns an environment block as grub-editenv writes it.
func grubEnv(variables string) string {
	block := "# GRUB Environment Block\n" + variables
	return block + strings.Repeat("#", grubEnvSize-len(block))
}

// writeData shapes the filesystem for the size that it grows to, not the one that it has.
// Its label says that it has never booted, and so may be encrypted.
func (d Disk) writeData(ctx context.Context, file string, offset int64) error {
	id := d.uuid("filesystem")
	cmd := tool(ctx, "mkfs.ext4", "-q", "-F", "-T", "default", "-m0", "-J", "size=64", "-L", "keelson-new", "-U", id,
		"-O", "^orphan_file", // the device's e2fsprogs may be older than this machine's
		"-E", fmt.Sprintf("offset=%d,hash_seed=%s,root_owner=0:0,nodiscard,lazy_itable_init=1,lazy_journal_init=1",
			offset, id),
		file, strconv.Itoa(dataSize/1024)+"k")
	cmd.Env = append(cmd.Env, "E2FSPROGS_FAKE_TIME="+strconv.Itoa(tree.Epoch))
	return run.Quiet(cmd)
}

func copyTo(out *os.File, offset int64, file string) error {
	in, err := os.Open(file)
	if err != nil {
		return err
	}
	defer func() { _ = in.Close() }()
	if _, err := out.Seek(offset, io.SeekStart); err != nil {
		return err
	}
	_, err = io.Copy(out, in) // which the kernel does itself, from file to file
	return err
}

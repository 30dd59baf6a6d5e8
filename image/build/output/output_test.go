package output

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"keelson.dev/keelson/host/hosttest/testenv"
	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/internal/tree"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func need(t *testing.T, programs ...string) {
	t.Helper()
	for _, name := range programs {
		if tool(t.Context(), name).Err != nil {
			testenv.Skip(t, "needs %s, which `sudo make deps` installs", name)
		}
	}
}

func TestAnOutputAppearsWholeOrNotAtAll(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "out")
	must(t, os.WriteFile(filepath.Join(dir, ".out.partial"), []byte("left by a killed build"), 0o600))
	for _, text := range []string{"kept", "discarded"} {
		file, err := Create(path)
		must(t, err)
		if _, err := Create(path); err == nil || !strings.Contains(err.Error(), "another build") {
			t.Errorf("a second writer got %v", err)
		}
		_, err = file.WriteString(text)
		must(t, err)
		if text == "kept" {
			must(t, file.Commit(0o644))
		}
		file.Discard()
		got, _ := os.ReadFile(path)
		if entries, _ := os.ReadDir(dir); string(got) != "kept" || len(entries) != 1 {
			t.Errorf("the folder has %v, and the output %q", entries, got)
		}
	}
	if _, err := Create(dir); err == nil {
		t.Error("a folder was taken for an output")
	}
}

type failingArchiver struct{}

func (failingArchiver) WriteTar(io.Writer) error { return os.ErrPermission }

func TestASquashfsOfHalfTheFilesIsAFailure(t *testing.T) {
	need(t, "mksquashfs")
	if err := Squashfs(t.Context(), t.TempDir()+"/out", failingArchiver{}, "gzip"); !errors.Is(err, os.ErrPermission) {
		t.Errorf("got %v", err)
	}
}

func TestADiskIsSoundAndAlwaysTheSame(t *testing.T) {
	need(t, "mksquashfs", "sfdisk", "mkfs.vfat", "mcopy", "mkfs.ext4")
	var disks []string
	for _, name := range []string{"one", "two @@1K"} {
		dir := t.TempDir()
		disk := Disk{Board: "gw", Loader: dir + "/BOOTX64.EFI", SlotSize: mib}
		must(t, os.WriteFile(disk.Loader, []byte("loader"), 0o600))
		must(t, Squashfs(t.Context(), dir+"/root", tree.Tree{"/etc/motd": {Mode: 0o644, Text: "hello"}}, "gzip"))
		out, err := os.Create(filepath.Join(dir, name))
		must(t, err)
		must(t, errors.Join(disk.Write(t.Context(), out, dir+"/root"), out.Close()))
		disks = append(disks, out.Name())
	}
	for want, command := range map[string][]string{
		"":                   {"cmp", disks[0], disks[1]},
		"No errors detected": {"sfdisk", "--verify", disks[0]},
		"keelson_slot=a\n#":  {"mtype", "-i", disks[0] + "@@1M", "::/grub/grubenv"},
		"hello":              {"unsquashfs", "-offset", strconv.Itoa(rootOffset), "-cat", disks[0], "/etc/motd"},
		"keelson-new: 11/":   {"e2fsck", "-fn", disks[0] + "?offset=" + strconv.Itoa(rootOffset+2*mib)},
	} {
		if got, err := run.Output(tool(t.Context(), command[0], command[1:]...)); err != nil || !strings.Contains(got, want) {
			t.Errorf("%s printed %q, want %q: %v", command[0], got, want, err)
		}
	}
}

package cli

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"keelson.dev/keelson/host/hosttest/testenv"
	"keelson.dev/keelson/image/build/rootimage"
	"keelson.dev/keelson/image/internal/run"
)

func TestAnExtRootWithADropInIsRefused(t *testing.T) {
	w := newWorkshop(t)
	wantFrom(t, "site new plant a=control-plane --endpoint 192.0.2.5:6443", "")
	dropIn, err := os.ReadFile("plant/a.toml")
	w.must(err)
	shell := func(script string) { w.must(run.Quiet(exec.CommandContext(t.Context(), "sh", "-ec", script))) }
	for _, c := range []struct{ format, file string }{
		{"ext2", "/etc/keelson/config.d/a.toml"},
		{"ext3", "/var/lib/keelson/config.d/a.toml"},
		{"ext4", `/etc/keelson/old "site"/a b.toml`},
		{"ext4 -O inline_data", "/etc/keelson/config.d/a.toml"},
		{"ext4", ""},
	} {
		files, want := wholeRoot(), `version: "2.0"`
		files.Text("/etc/keelson/config.toml", "# a board")
		files.Text("/etc/keelson/config.d/empty.toml", "")
		if c.file != "" {
			files.Text(c.file, string(dropIn))
			want = c.file + " contains one site's keys"
		}
		shell("rm -rf root root.img next")
		w.must(files.WriteDir("root"))
		shell("ln -s .. root/etc/keelson/up; mkfs.ext4 -q -t " + c.format + " -d root root.img 4M")
		w.tool("release root.img --unsigned --out next", want)
		if _, err := os.Stat("next"); (err == nil) != (c.file == "") {
			t.Errorf("%s with %q: the release is there: %t", c.format, c.file, err == nil)
		}
	}
	shell(`debugfs -w -R "zap_block -f /etc/keelson/config.d 0" root.img`)
	w.tool("release root.img --unsigned --out next", "its /etc/keelson/config.d cannot be read; if it is damaged")
}

func TestARootWithADropInIsRefused(t *testing.T) {
	if _, err := exec.LookPath("mksquashfs"); err != nil {
		testenv.Skip(t, "needs mksquashfs")
	}
	t.Chdir(t.TempDir())
	wantFrom(t, "site new plant a=control-plane --endpoint 192.0.2.5:6443", "")
	dropIn, _ := os.ReadFile("plant/a.toml")
	for root, file := range map[string]string{
		"board": "/etc/keelson/config.d/a.toml", "device": "/var/lib/keelson/config.d/a.toml", "clean": "",
		"odd": `/etc/keelson/old "site"/a -> *.toml`,
	} {
		files := map[string]string{"/sbin/init": "init", "/usr/share/keelson/release.json": description}
		files["/etc/keelson/config.d/empty.toml"] = ""
		if file != "" {
			files[file] = string(dropIn)
		}
		writeFiles(t, root, files)
		if err := run.Quiet(exec.CommandContext(t.Context(), "mksquashfs", root, root+".squashfs")); err != nil {
			t.Fatal(err)
		}
		_, err := rootimage.Examine(t.Context(), root+".squashfs", "")
		if (err == nil) != (file == "") || (err != nil && !strings.Contains(err.Error(), file+" contains one site's")) {
			t.Errorf("%s: got %v", root, err)
		}
	}
	wantFrom(t, "release board.squashfs --unsigned --out board.keelson", "contains one site's keys")
	wantFrom(t, "check board", "contains one site's keys")
}

package cli

import (
	"os"
	"os/exec"
	"strings"
	"testing"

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
			want = c.file + " holds one site's keys"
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
	if err := refuseSiteKeysInImage(t.Context(), "root.img"); err == nil || !strings.Contains(err.Error(), "damaged") {
		t.Errorf("a folder that cannot be searched: got %v", err)
	}
}

package bootable

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"keelson.dev/keelson/host/testenv"
	"keelson.dev/keelson/image/board"
)

// It runs preinit's own lines, over a read-only folder in namespaces of its own.
func TestISCSIRecordsCanBeWrittenOnAReadOnlyRoot(t *testing.T) {
	if err := exec.CommandContext(t.Context(), "unshare", "--map-root-user", "--mount", "true").Run(); err != nil {
		testenv.Skip(t, "this test needs user namespaces: install util-linux, and allow them or run it as root")
	}
	settings := board.Defaults(board.Overrides{})
	settings.OS.Kernel = board.NoKernel
	files, err := Files(t.TempDir(), settings)
	if err != nil {
		t.Fatal(err)
	}
	const list = "/usr/share/keelson/volatile-paths"
	root := t.TempDir()
	listed := strings.ReplaceAll(files[list].Text, "/etc/", root+"/etc/")
	if err := os.WriteFile(filepath.Join(root, "list"), []byte(listed), 0o600); err != nil {
		t.Fatal(err)
	}
	lines := regexp.MustCompile(`(?ms)^keep_in_memory\(\).*?^}$|^[^\n]*<`+list+`$`).FindAllString(files[preinitPath].Text, -1)
	script := `memory=$1/run; mkdir -p "$1/etc/iscsi"; echo kept >"$1/etc/iscsi/iscsid.conf"
mount --bind "$1/etc" "$1/etc"; mount -o remount,bind,ro "$1/etc"
` + strings.ReplaceAll(strings.Join(lines, "\n"), list, `"$1/list"`) + `
mkdir "$1/etc/iscsi/nodes"; cat "$1/etc/iscsi/iscsid.conf"`
	out, err := exec.CommandContext(t.Context(), "unshare", "--map-root-user", "--mount", "sh", "-ec", script, "sh", root).CombinedOutput()
	if err != nil || string(out) != "kept\n" {
		t.Errorf("%v: %s", err, out)
	}
}

package bootable

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"keelson.dev/keelson/host/hosttest/testenv"
	"keelson.dev/keelson/image/build/board"
)

// It runs preinit's own lines, in namespaces of its own.
func TestISCSIRecordsEndWithTheBoot(t *testing.T) {
	if err := exec.CommandContext(t.Context(), "unshare", "--map-root-user", "--mount", "true").Run(); err != nil {
		testenv.Skip(t, "this test needs user namespaces: install util-linux, and allow them or run it as root")
	}
	settings := board.Defaults(board.Overrides{})
	settings.OS.Kernel = board.NoKernel
	root := t.TempDir()
	if err := os.MkdirAll(filepath.Join(root, "etc/iscsi"), 0o755); err != nil {
		t.Fatal(err)
	}
	files, err := Files(root, settings)
	if err != nil {
		t.Fatal(err)
	}
	const list = volatilePaths
	listed := strings.ReplaceAll(files[list].Text, "/var/", root+"/var/")
	if err := os.WriteFile(filepath.Join(root, "list"), []byte(listed), 0o600); err != nil {
		t.Fatal(err)
	}
	pattern := regexp.MustCompile(`(?ms)^keep_in_memory\(\).*?^}$|^[^\n]*<` + list + `$`)
	lines := pattern.FindAllString(files[preinitPath].Text, -1)
	script := `memory=$1/run; ` + strings.ReplaceAll(strings.Join(lines, "\n"), list, `"$1/list"`) + `
ls "$1/var/lib/iscsi/nodes"; touch "$1/var/lib/iscsi/nodes/$2"; ls "$1/var/lib/iscsi/nodes"; rm -r "$memory"`
	for _, record := range []string{"first", "second"} {
		out, err := exec.CommandContext(t.Context(), "unshare", "--map-root-user", "--mount",
			"sh", "-ec", script, "sh", root, record).CombinedOutput()
		if err != nil || string(out) != record+"\n" {
			t.Errorf("the %s boot has the records %q (error: %v), want only its own", record, out, err)
		}
	}
}

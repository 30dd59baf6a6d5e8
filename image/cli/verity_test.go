package cli

import (
	"os/exec"
	"testing"

	"keelson.dev/keelson/image/build/output"
	"keelson.dev/keelson/image/internal/run"
)

func TestARootWithoutItsHashTreeIsNotReleased(t *testing.T) {
	w := newWorkshop(t)
	files := wholeRoot()
	delete(files, "/boot/keelson.cfg")
	script := func(v output.Verity) ([]byte, error) {
		return []byte("set keelson_kernel='/boot/vmlinuz'\nset keelson_args='" + v.Argument() + "'\n"), nil
	}
	config := output.BootFile{Path: "/boot/keelson.cfg", Room: 1, Filler: '#', Content: script}
	large := output.BootFile{Path: "/boot/large", Room: 1 << 20, Content: script} // for a tree of two levels
	w.must(output.VerifiedSquashfs(t.Context(), "whole", files, "gzip", []output.BootFile{config, large}))
	w.must(run.Quiet(exec.CommandContext(t.Context(), "sh", "-ec",
		`head -c -1 whole >short; unsquashfs -d files whole; mksquashfs files repacked`)))
	for _, root := range []string{"short", "repacked"} {
		w.tool("release "+root+" --unsigned --out next", "repacked or truncated")
	}
	w.tool("release whole --unsigned --out next", `version: "2.0"`)
}

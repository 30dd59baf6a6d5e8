package output

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"

	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/internal/tree"
)

func TestTheHashCoversAllButTheBootFiles(t *testing.T) {
	need(t, "mksquashfs", "veritysetup")
	files := tree.Tree{"/etc/motd": {Mode: 0o644, Text: "hello"}, "/boot/vmlinuz": {Mode: 0o644, Text: "a kernel"}}
	for _, compression := range []string{"gzip", "xz", Uncompressed} {
		out := t.TempDir() + "/root"
		build := func(signature string) (v Verity, image []byte) {
			content := func(verity Verity) ([]byte, error) {
				v = verity
				return []byte(signature + v.Argument()), nil
			}
			must(t, VerifiedSquashfs(t.Context(), out, files, compression,
				[]BootFile{{Path: "/boot/signed", Room: squashfsBlock + 1, Filler: '#', Content: content}}))
			image, err := os.ReadFile(out)
			must(t, err)
			return v, image
		}
		other, _ := build("another signature")
		v, image := build("signature")
		if v != other {
			t.Errorf("%s: the signature changed the hash from %v to %v", compression, other, v)
		}
		signed := "signature" + v.Argument()
		signed += strings.Repeat("#", 2*squashfsBlock-len(signed))
		for name, want := range map[string]string{"/boot/signed": signed, "/etc/motd": "hello", "/boot/vmlinuz": "a kernel"} {
			if got, err := run.Output(tool(t.Context(), "unsquashfs", "-cat", out, name)); err != nil || got != want {
				t.Errorf("%s: %s has %.120q: %v", compression, name, got, err)
			}
		}

		// The kernel returns zeros for each block that the file touches, and must lose nothing else by that.
		start := bytes.Index(image, []byte(signed))
		clear(image[start/VerityBlock*VerityBlock : (start+len(signed)+VerityBlock-1)/VerityBlock*VerityBlock])
		verify := func() error {
			must(t, os.WriteFile(out, image, 0o600))
			return run.Quiet(tool(t.Context(), "veritysetup", "verify", "--no-superblock", "--salt=-",
				fmt.Sprint("--data-blocks=", v.Blocks), fmt.Sprint("--hash-offset=", v.Blocks*VerityBlock), out, out, v.RootHash))
		}
		must(t, verify())
		if image[v.Blocks*VerityBlock-1] ^= 1; verify() == nil {
			t.Errorf("%s: the last block is not covered", compression)
		}
	}
}

func TestABootFileMustFit(t *testing.T) {
	need(t, "mksquashfs", "veritysetup")
	content := func(Verity) ([]byte, error) { return make([]byte, squashfsBlock+1), nil }
	err := VerifiedSquashfs(t.Context(), t.TempDir()+"/root", tree.Tree{}, "gzip",
		[]BootFile{{Path: "/boot/large", Room: 1, Content: content}})
	if err == nil || !strings.Contains(err.Error(), "has room for") {
		t.Errorf("got %v", err)
	}
}

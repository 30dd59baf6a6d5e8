package cli

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"keelson.dev/keelson/host/testenv"
	"keelson.dev/keelson/image/output"
	"keelson.dev/keelson/image/tree"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

func TestKeysAndReleases(t *testing.T) {
	for _, program := range []string{"mksquashfs", "openssl"} {
		if _, err := exec.LookPath(program); err != nil {
			testenv.Skip(t, "this test needs %s: run `sudo make deps`", program)
		}
	}
	t.Chdir(t.TempDir())
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	tool := func(line, want string) string {
		t.Helper()
		var out strings.Builder
		root := rootCommand()
		root.SetArgs(strings.Fields(line))
		root.SetOut(&out)
		if err := root.ExecuteContext(t.Context()); !strings.Contains(out.String()+fmt.Sprint(err), want) {
			t.Fatalf("%s: got %q and %v, want %q", line, &out, err, want)
		}
		return strings.TrimSpace(out.String())
	}
	files := tree.Tree{}
	files.Text(upgrade.ReleaseFile, `{"board": "box", "version": "2.0", "arch": "arm64", "images": ["app:2"]}`)
	must(output.Squashfs(t.Context(), "root", files, "gzip"))

	tool("key release", "Wrote release.key")
	tool("key release", "devices may depend on it")
	if info, err := os.Stat("release.key"); err != nil || info.Mode() != 0o600 {
		t.Errorf("the private key is %v, %v", info, err)
	}
	tool("release root --key release.pub --out next", "is not one Ed25519 private key")
	tool("release root --key release.key --out release.key", "is an input")
	tool("release root --unsigned=false --out next", "give --key")
	tool("release release.pub --key release.key --out next", "--describe")
	printed := tool("release root --key release.key --zstd --out next", `version: "2.0"`)
	tool("release root --key release.key --zstd --out again", printed)

	file, err := os.ReadFile("next")
	must(err)
	head, err := artifact.ParseHead(file)
	must(err)
	keys, err := artifact.ReadKeys(".")
	must(err)
	must(head.Verify(keys))
	var unpacked bytes.Buffer
	must(head.Unpack(&unpacked, bytes.NewReader(file)))
	if root, _ := os.ReadFile("root"); !bytes.Equal(unpacked.Bytes(), root) || head.FileSize() != int64(len(file)) || head.Manifest.Images[0] != "app:2" {
		t.Errorf("the release is not of its root: %+v", head.Manifest)
	}

	// The manual's way to sign elsewhere.
	signature, err := exec.CommandContext(t.Context(), "sh", "-ec", "tar -xf next manifest.json; openssl pkeyutl -sign -rawin -inkey release.key -in manifest.json").Output()
	must(err)
	tool("sign next --key release.key", base64.StdEncoding.EncodeToString(signature))
}

package cli

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	"keelson.dev/keelson/host/hosttest/testenv"
	"keelson.dev/keelson/image/build/output"
	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

// workshop is an empty folder in which to run keelson-image.
type workshop struct{ *testing.T }

func newWorkshop(t *testing.T) workshop {
	t.Setenv("PATH", os.Getenv("PATH")+":/usr/sbin")
	for _, program := range []string{"mksquashfs", "mkfs.ext4", "openssl"} {
		if _, err := exec.LookPath(program); err != nil {
			testenv.Skip(t, "this test needs %s: run `sudo make deps`", program)
		}
	}
	t.Chdir(t.TempDir())
	return workshop{t}
}

func (w workshop) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// tool wants some text in what the command prints, or in its error.
func (w workshop) tool(line, want string) string {
	w.Helper()
	var out, warnings strings.Builder
	root := rootCommand()
	root.SetArgs(strings.Fields(line))
	root.SetOut(&out)
	root.SetErr(&warnings)
	if err := root.ExecuteContext(w.Context()); !strings.Contains(fmt.Sprint(&out, &warnings, err), want) {
		w.Fatalf("%s: got %q and %v, want %q", line, &out, err, want)
	}
	return strings.TrimSpace(out.String())
}

const description = `{"board": "box", "version": "2.0", "arch": "arm64", "images": ["app:2"]}`

// wholeRoot has its init system behind links, as Debian's and Yocto's have.
func wholeRoot() tree.Tree {
	files := tree.Tree{}
	files.Text(upgrade.ReleaseFile, description)
	files.Link("/sbin", "usr/sbin")
	files.Link("/usr/sbin/init", "/usr/lib/"+strings.Repeat("../lib/", 10)+"init")
	files.Link("/usr/lib/init", "../bin/busybox")
	files.Text("/usr/bin/busybox", "a program")
	files.Text("/boot/keelson.cfg", "set keelson_kernel='/boot/vmlinuz'\n")
	files.Text("/boot/vmlinuz", "a kernel")
	return files
}

func TestKeysAndReleases(t *testing.T) {
	w := newWorkshop(t)
	must, tool := w.must, w.tool
	must(output.Squashfs(t.Context(), "root", wholeRoot(), "gzip"))

	tool("key release", "Wrote release.key")
	tool("key release", "devices may depend on it")
	if info, err := os.Stat("release.key"); err != nil || info.Mode() != 0o600 {
		t.Errorf("the private key is %v, %v", info, err)
	}
	tool("release root --key release.pub --out next", "is not one Ed25519 private key")
	tool("release root --key release.key --out release.key", "is an input")
	tool("release root --unsigned=false --out next", "give --key")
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
	root, _ := os.ReadFile("root")
	if !bytes.Equal(unpacked.Bytes(), root) || head.FileSize() != int64(len(file)) || head.Manifest.Images[0] != "app:2" {
		t.Errorf("the release is not of its root: %+v", head.Manifest)
	}

	// The manual's way to sign elsewhere.
	signature, err := exec.CommandContext(t.Context(), "sh", "-ec",
		"tar -xf next manifest.json; openssl pkeyutl -sign -rawin -inkey release.key -in manifest.json").Output()
	must(err)
	tool("sign next --key release.key", base64.StdEncoding.EncodeToString(signature))
}

func TestAReleaseSaysHowDevicesWillOrderIt(t *testing.T) {
	w, files := newWorkshop(t), wholeRoot()
	files.Text(upgrade.ReleaseFile, strings.Replace(description, "2.0", "aurora", 1))
	w.must(output.Squashfs(t.Context(), "root", files, "gzip"))
	w.tool("release root --unsigned --out next", "warning: devices will refuse this release")
	w.tool("release root --unsigned --out next --downgrade-from *", "which is no version")
	w.tool("release root --unsigned --out next --downgrade-from 2.0 --downgrade-from 2.1", "version:")
	file, err := os.ReadFile("next")
	w.must(err)
	head, err := artifact.ParseHead(file)
	w.must(err)
	for running, takes := range map[string]bool{"2.0": true, "2.1": true, "2.2": false} {
		if err := head.Manifest.CheckOrder(upgrade.Release{Version: running}); (err == nil) != takes {
			t.Errorf("over %s, got %v", running, err)
		}
	}
}

func TestOnlyWhatCanBootIsReleased(t *testing.T) {
	w := newWorkshop(t)
	for name, lacking := range map[string]string{
		"whole": "", "initless": "/usr/bin/busybox", "kernelless": "/boot/vmlinuz",
	} {
		files := wholeRoot()
		delete(files, lacking)
		w.must(output.Squashfs(t.Context(), name+".squashfs", files, "gzip"))
		w.must(files.WriteDir(name))
	}
	w.must(os.WriteFile("release.json", []byte(description), 0o644))
	w.must(run.Quiet(exec.CommandContext(t.Context(), "sh", "-ec", `
		for name in whole initless kernelless; do mkfs.ext4 -q -d $name $name.ext4 4M; done
		echo hello >text; : >empty; head -c 1M /dev/zero >zeros; tar -C initless -cf overlay.tar .; gzip -k whole.ext4
		head -c 200 whole.squashfs >short.squashfs; head -c 3M whole.ext4 >short.ext4
		cp short.squashfs hollow.squashfs; truncate -r whole.squashfs hollow.squashfs
		head -c 2048 whole.ext4 >hollow.ext4; truncate -r whole.ext4 hollow.ext4
		{ head -c 512 zeros; echo EFI PART; cat whole.ext4; } >disk.img
		sed s/2.0/1.9/ release.json >stale.json`)))

	for root, why := range map[string]string{
		"text": "6 bytes are no filesystem", "empty": "no filesystem", "zeros": "no filesystem",
		"whole":       "is a directory",
		"overlay.tar": "such as an overlay", "disk.img": "a whole disk", "whole.ext4.gz": "unpacked first",
		"short.squashfs": "is truncated", "short.ext4": "is truncated",
		"hollow.squashfs": "if it is damaged", "hollow.ext4": "if it is damaged",
		"initless.squashfs": "no init system", "initless.ext4": "no init system",
		"kernelless.squashfs": "names /boot/vmlinuz", "kernelless.ext4": "names /boot/vmlinuz",
	} {
		w.tool("release "+root+" --describe release.json --unsigned --out next", why)
	}
	w.tool("release whole.ext4 --describe stale.json --unsigned --out next", "differs from the root's own")
	if _, err := os.Stat("next"); err == nil {
		t.Error("a refusal has left a release")
	}
	for _, root := range []string{"whole.squashfs", "whole.ext4", "whole.ext4 --describe release.json"} {
		w.tool("release "+root+" --unsigned --out next", `version: "2.0"`)
	}
	w.tool("release next --unsigned --out again", "a release already")
}

//go:build e2e

package e2e

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"

	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/lab/labimages"
	"keelson.dev/keelson/image/test/rig"
	"keelson.dev/keelson/image/test/scenario"
	"keelson.dev/keelson/sdk/upgrade"
)

// workshop is an integrator's folder, outside any checkout, with board.toml in it.
type workshop struct {
	dir, tool string
	// foreign is the board's architecture, if it is not this machine's.
	foreign string
}

// newWorkshop's board takes the lab's images. Its text goes on in [build.images].
func newWorkshop(t *testing.T, more string) workshop {
	t.Helper()
	return newWorkshopFor(t, "", more)
}

func newWorkshopFor(t *testing.T, foreign, more string) workshop {
	t.Helper()
	checkout, err := osimage.FindCheckout()
	scenario.Must(t, err)
	w := workshop{dir: scenario.BigFolder(t), tool: filepath.Join(checkout, "bin", "keelson-image"), foreign: foreign}
	images := w.shell(t, `"$0" lab images --arch="$1"`, foreign)
	w.write(t, "board.toml",
		fmt.Sprintf("[build]\nversion = '1.4.0'\nflash = '8GiB'\n[build.images]\narchives = [%q]\nextra = [%q]\n%s", images,
			labimages.ProbeImage, more))
	return w
}

func (w workshop) path(name string) string { return filepath.Join(w.dir, name) }

func (w workshop) write(t *testing.T, name, text string) {
	t.Helper()
	scenario.Must(t, os.WriteFile(w.path(name), []byte(text), 0o644))
}

// try runs a script in the folder, with keelson-image as $0.
func (w workshop) try(t *testing.T, script string, args ...string) (string, error) {
	var attributes *syscall.SysProcAttr
	if w.foreign != "" {
		script, attributes = runArm64Programs+script, ownUserNamespace()
	}
	cmd := exec.CommandContext(t.Context(), "sh", append([]string{"-ec", script, w.tool}, args...)...)
	cmd.Dir, cmd.SysProcAttr = w.dir, attributes
	out, err := run.Output(cmd)
	return strings.TrimSpace(out), err
}

func (w workshop) shell(t *testing.T, script string, args ...string) string {
	t.Helper()
	out, err := w.try(t, script, args...)
	scenario.Must(t, err)
	return out
}

func (w workshop) build(t *testing.T, out string, options ...string) {
	t.Helper()
	t.Log(w.shell(t, `"$0" build --config board.toml --out "$@"`, append([]string{out}, options...)...))
}

// wantSameAgain builds out a second time, with as much else changed as can be.
func (w workshop) wantSameAgain(t *testing.T, out string, options ...string) {
	t.Helper()
	w.shell(t, `mkdir again; find . -maxdepth 1 -type f ! -name "$1" -exec cp -t again {} +; cd again; umask 077
		TZ=Asia/Tokyo unshare --net "$0" build --offline --config board.toml --out "$@"`,
		append([]string{out}, options...)...)
	first, second := checksum(t, w.path(out)), checksum(t, w.path("again/"+out))
	if first != second {
		t.Errorf("two builds of %s differ: %s and %s", out, first, second)
	}
	t.Logf("%s: %s", out, first)
}

func checksum(t *testing.T, path string) string {
	t.Helper()
	file, err := os.Open(path)
	scenario.Must(t, err)
	defer func() { _ = file.Close() }()
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	scenario.Must(t, err)
	return fmt.Sprintf("%x", hash.Sum(nil))
}

func bootsToAReadyNode(t *testing.T, root string, init osimage.Init) {
	t.Helper()
	node := scenario.Up(t, scenario.NewLab(t), "image", "--root", root, "--init", string(init))
	node.Wait(t)
	node.Await(t, "Keelson to import the workload's image", "ctr images check --quiet | grep "+labimages.ProbeImage)
	node.Await(t, "a pod to be accepted",
		"kubectl run lookup --restart=Never --image="+labimages.ProbeImage+" -- lookup "+rig.ServiceName)
	node.Shell(t, "kubectl wait --for='jsonpath={.status.phase}=Succeeded' --timeout=2m pod/lookup")
	if release := node.Run(t, "cat", upgrade.ReleaseFile); !strings.Contains(release, `"version": "1.4.0"`) {
		t.Errorf("the node's release is %s", release)
	}
}

// overlayOnDebian lays the tarball over a Debian that the builder had no part in.
func (w workshop) overlayOnDebian(t *testing.T, tarball string, init osimage.Init) string {
	t.Helper()
	root := scenario.PlainDebian(t, init)
	w.shell(t, `tar --keep-directory-symlink -C "$1" -xf "$2"`, root, tarball)
	return root
}

func TestImageOverlay(t *testing.T) {
	scenario.ForEachInit(t, func(t *testing.T, init osimage.Init) {
		if init == osimage.OpenRC {
			scenario.Soak(t)
		}
		w := newWorkshop(t, "")
		w.build(t, "board.tar", "--init", string(init))
		w.wantSameAgain(t, "board.tar", "--init", string(init))
		bootsToAReadyNode(t, w.overlayOnDebian(t, "board.tar", init), init)
	})
}

func TestImageFromAFreshClone(t *testing.T) {
	scenario.Soak(t)
	w := newWorkshop(t, "")
	w.shell(t, `git -c safe.directory='*' clone --quiet "file://$(dirname "$0")/.." clone; make -s -C clone image-tool`)
	w.tool = w.path("clone/bin/keelson-image")
	w.build(t, "board.tar")
	bootsToAReadyNode(t, w.overlayOnDebian(t, "board.tar", osimage.Systemd), osimage.Systemd)
}

// TestImageSysext merges by hand, and from a folder, since a node has no loop devices.
func TestImageSysext(t *testing.T) {
	scenario.Soak(t)
	w := newWorkshop(t, "")
	w.build(t, "keelson.raw")
	w.wantSameAgain(t, "keelson.raw")
	root := scenario.PlainDebian(t, osimage.Systemd)
	// The root is read-only, so what the extension would add to /etc is there beforehand.
	w.shell(t, `mkdir -p "$1/var/lib/extensions"; unsquashfs -quiet -dest "$1/var/lib/extensions/keelson" keelson.raw
		systemd-tmpfiles --root="$1" --create "$1/var/lib/extensions/keelson/usr/lib/tmpfiles.d/keelson.conf"`, root)
	node := scenario.Up(t, scenario.NewLab(t), "image", "--root", root)
	node.Await(t, "the extension to be merged", "systemd-sysext refresh; systemctl daemon-reload")
	node.Wait(t)
	node.Shell(t, "grep 1.4.0 /etc/keelson/config.toml; ! keelson doctor | grep enabled")
}

func TestImageOnAFullDisk(t *testing.T) {
	w := newWorkshop(t, "")
	for _, out := range []string{"board.tar", "board.raw"} {
		said := w.shell(t, `mkdir -p small; unshare --mount sh -ec '
			mount -t tmpfs -o size=8m tmpfs small
			echo earlier >"small/$1"
			if "$0" build --config board.toml --out "small/$1" 2>&1; then exit 1; fi
			echo "left: $(ls -A small) $(cat "small/$1")"' "$0" "$1"`, out)
		if !strings.Contains(said, "a disk is full") || !strings.HasSuffix(said, "left: "+out+" earlier") {
			t.Errorf("on a full disk, the build of %s said:\n%s", out, said)
		}
	}
}

// foreignBoard carries only what this checkout can compile, so that it needs no download.
const foreignBoard = `[plugins.recorder]
[build]
plugins.recorder = "recorder-{arch}"
images.omit = ["*"]
programs.omit = ["containerd", "containerd-shim-runc-v2", "ctr", "runc", "kubeadm", "kubectl", "kubelet"]
`

func TestImageForAnotherArchitecture(t *testing.T) {
	scenario.Soak(t)
	arch, emulator := "arm64", "qemu-aarch64-static"
	if runtime.GOARCH == arch {
		arch, emulator = "amd64", "qemu-x86_64-static"
	}
	w := newWorkshop(t, "")
	w.write(t, "foreign.toml", foreignBoard)
	w.write(t, "wrong.toml", strings.Replace(foreignBoard, "\n", "\npatchs = []\n", 1))
	w.shell(t, `GOARCH=$1 go build -C "$(dirname "$0")/.." -o "$PWD/recorder-$1" ./sdk/examples/recorder`, arch)
	const building = `"$0" build --arch "$1" --init openrc --config "$2" --out board.tar`

	if _, err := w.try(t, building, arch, "wrong.toml"); err == nil ||
		!strings.Contains(err.Error(), "wrong.toml:2: plugins.recorder.patchs") {
		t.Errorf("the vendor's plugin let a misspelt key pass: %v", err)
	}
	if _, err := w.try(t, `unshare --net `+building+" --offline", arch, "board.toml"); err == nil ||
		!strings.Contains(err.Error(), "does not have it for linux/"+arch) {
		t.Errorf("images of the wrong platform gave: %v", err)
	}
	if left := w.shell(t, "ls -A"); strings.Contains(left, "board.tar") || strings.Contains(left, ".lock") {
		t.Errorf("the failed builds left:\n%s", left)
	}

	t.Log(w.shell(t, building, arch, "foreign.toml"))
	// Without binfmt_misc, the emulated host can start its plugins only through scripts.
	said := w.shell(t, `mkdir root plugins; tar -C root -xf board.tar
		for plugin in "$PWD"/root/usr/libexec/keelson/plugins/*; do
			printf '#!/bin/sh\nexec %s %s\n' "$(command -v "$1")" "$plugin" >"plugins/${plugin##*/}"
		done
		chmod +x plugins/*
		"$1" root/usr/bin/keelson validate --root root --plugin-dir plugins`, emulator)
	if !strings.HasPrefix(said, "valid: 4 plugins") {
		t.Errorf("keelson validate on %s said %q", arch, said)
	}
}

package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/host/hosttest/testenv"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// newOptions stands in for the programs, which are only asked for text here.
func newOptions(t *testing.T) options {
	t.Helper()
	bin := t.TempDir()
	for _, name := range []string{"keelson", "keelson-agent", "keelson-image", "keelson-plugins"} {
		check(t, os.WriteFile(filepath.Join(bin, name), []byte("#!/bin/sh\necho node\n"), 0o755))
	}
	return options{
		checkout: "../..", out: filepath.Join(t.TempDir(), "dist"), version: "v1.2.0",
		bin: bin, arches: []string{runtime.GOARCH}, formats: []string{"tar"},
	}
}

func TestTarballIsARootAndRepeatable(t *testing.T) {
	opts := newOptions(t)
	var made [2][]byte
	for i := range made {
		check(t, distribute(t.Context(), opts))
		var err error
		made[i], err = os.ReadFile(filepath.Join(opts.out, "keelson-v1.2.0-linux-"+runtime.GOARCH+".tar.gz"))
		check(t, err)
	}
	if !bytes.Equal(made[0], made[1]) {
		t.Error("two runs differ")
	}
	plain, err := gzip.NewReader(bytes.NewReader(made[0]))
	check(t, err)
	var names []string
	for entries := tar.NewReader(plain); ; {
		header, err := entries.Next()
		if err != nil {
			break
		}
		names = append(names, header.Name)
	}
	for _, want := range []string{"usr/libexec/keelson/plugins/node", "usr/share/keelson/images/keelson-agent.tar",
		"etc/init.d/keelson", "usr/lib/systemd/system/keelson.service", "usr/share/bash-completion/completions/keelson"} {
		if !slices.Contains(names, want) {
			t.Errorf("%s is not among %v", want, names)
		}
	}
	verify := exec.CommandContext(t.Context(), "sha256sum", "-c", checksumFile)
	verify.Dir = opts.out
	check(t, verify.Run())
}

func TestOtherFilesAreNotReplaced(t *testing.T) {
	opts := newOptions(t)
	opts.out = opts.bin
	if err := distribute(t.Context(), opts); err == nil || !strings.Contains(err.Error(), "choose another folder") {
		t.Errorf("got %v", err)
	}
}

func TestPackageVersions(t *testing.T) {
	for version, want := range map[string]string{
		"": "0.0.0 0.0.0", "v1.2.0": "1.2.0 1.2.0", "v1.2.0-rc.1": "1.2.0~rc1 1.2.0_rc1",
		"v1.2.0-14-g0a1b2c3-dirty": "1.2.0+git14 1.2.0_git14", "v1.2.0-rc.1-3-gabcdef0": "1.2.0~rc1+git3 1.2.0_rc1_git3",
	} {
		if got := packageVersion("deb", version) + " " + packageVersion("apk", version); got != want {
			t.Errorf("%q gave %s, want %s", version, got, want)
		}
	}
}

// A device may have BusyBox for a shell, and nothing else.
func TestDeviceScriptsArePOSIX(t *testing.T) {
	if _, err := exec.LookPath("shellcheck"); err != nil {
		testenv.Skip(t, "this test needs shellcheck: install the package of that name")
	}
	args := []string{"--shell=sh", "--exclude=SC1091,SC2154"} // OpenRC sources the files and sets the variables
	for _, pattern := range []string{"scripts/*", "../../rootfs/etc/init.d/*", "../../rootfs/usr/libexec/keelson/*"} {
		files, _ := filepath.Glob(pattern)
		if len(files) == 0 {
			t.Fatalf("nothing matches %s", pattern)
		}
		args = append(args, files...)
	}
	if output, err := exec.CommandContext(t.Context(), "shellcheck", args...).CombinedOutput(); err != nil {
		t.Errorf("%v\n%s", err, output)
	}
}

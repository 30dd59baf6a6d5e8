package compat

import (
	"bytes"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"keelson.dev/keelson/host/hosttest/realhost"
	"keelson.dev/keelson/host/hosttest/testenv"
	"keelson.dev/keelson/image/plugin/scaffold"
)

const (
	// release is the oldest commit that vendors may have built on.
	release  = "a47da3e"
	checkout = "../../.."
	built    = "dist/usr/libexec/keelson/plugins/acme"
)

func TestOldSourceWorksWithThisSDK(t *testing.T) {
	old := oldSource(t)
	module := oldScaffold(t, old, checkout)
	must(t, os.CopyFS(module+"/examples", os.DirFS(old+"/sdk/examples")))
	run(t, module, "go", "test", "-trimpath", "-vet=off", "./...")

	followTutorial(t, old, module)
	run(t, module, "go", "test", "-trimpath", "-vet=off", ".")
	// The old Makefile runs "keelson plugin check" with "go run".
	wantConforms(t, run(t, module, "make", "check"))
}

func TestAnOldBinaryWorksWithThisHost(t *testing.T) {
	old := oldSource(t)
	module := oldScaffold(t, old, old)
	followTutorial(t, old, module)
	run(t, module, "make", "build")
	binary := filepath.Join(module, built)
	wantConforms(t, run(t, checkout, "go", "run", "./cmd/keelson-image", "plugin", "check", "--strict", binary))

	// Without a cluster, the tutorial's daemon is the component that can become ready.
	device := realhost.New(t)
	device.Install("acme", binary)
	device.WriteFile("/sys/module/overlay/refcnt", "0\n")
	device.Boot("[plugins.acme]\nrate = 50\n")
	device.Wait("acme-daemon")
	written, err := os.ReadFile(device.Root + "/run/acme/daemon.conf")
	if string(written) != "rate = 50\n" || !device.Services.Running("acme") {
		t.Errorf("it wrote %q (%v), or did not start its service", written, err)
	}
}

func wantConforms(t *testing.T, report string) {
	t.Helper()
	if !strings.Contains(report, "component acme-daemon") || !strings.Contains(report, " 0 failed") {
		t.Errorf("the conformance run printed:\n%s", report)
	}
}

// oldSource returns a folder with what a vendor used of the release.
func oldSource(t *testing.T) string {
	t.Helper()
	if exec.CommandContext(t.Context(), "git", "cat-file", "-e", release+"^{commit}").Run() != nil {
		testenv.Skip(t, "this test needs git, and commit %s: run it in a clone with the whole history", release)
	}
	dir := t.TempDir()
	run(t, checkout, "git", "archive", "--output", dir+"/source.tar", release,
		"go.mod", "go.sum", "sdk", "image/scaffold/template", "docs/writing-a-plugin.md")
	run(t, dir, "tar", "-xf", "source.tar")
	return dir
}

// oldScaffold writes the release's scaffold, with a go.mod that builds against the SDK in keelson.
func oldScaffold(t *testing.T, old, keelson string) string {
	t.Helper()
	current, module := filepath.Join(t.TempDir(), "acme"), t.TempDir()
	must(t, scaffold.New(t.Context(), current, keelson))
	run(t, current, "cp", "go.mod", "go.sum", module)
	template := os.DirFS(old + "/image/scaffold/template")
	must(t, fs.WalkDir(template, ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		target := filepath.Join(module, strings.NewReplacer("myplugin", "acme", ".tmpl", "").Replace(path))
		if entry.IsDir() {
			return os.MkdirAll(target, 0o755)
		}
		content, err := fs.ReadFile(template, path)
		if err != nil {
			return err
		}
		return os.WriteFile(target, bytes.ReplaceAll(content, []byte("myplugin"), []byte("acme")), 0o644)
	}))
	return module
}

// followTutorial writes each Go block to the file that the line above it names.
func followTutorial(t *testing.T, old, module string) {
	t.Helper()
	tutorial, err := os.ReadFile(old + "/docs/writing-a-plugin.md")
	must(t, err)
	blocks := regexp.MustCompile("(?s)`(\\w+\\.go)`:\n\n```go\n(.*?)```").FindAllSubmatch(tutorial, -1)
	if len(blocks) != bytes.Count(tutorial, []byte("```go")) {
		t.Fatal("a Go block does not follow its file's name")
	}
	for _, block := range blocks {
		must(t, os.WriteFile(filepath.Join(module, string(block[1])), block[2], 0o644))
	}
}

// run runs a command that cannot look up any module, and returns its output.
func run(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		testenv.Skip(t, "install %s", program)
	}
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "GOPROXY=off")
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, output)
	}
	return string(output)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

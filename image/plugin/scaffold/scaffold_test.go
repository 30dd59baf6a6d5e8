package scaffold

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"keelson.dev/keelson/host/hosttest/testenv"
)

const checkout = "../../.."

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(content)
}

// offline runs a command that cannot look up any module.
func offline(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	if _, err := exec.LookPath(program); err != nil {
		testenv.Skip(t, "install %s", program)
	}
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "GOPROXY=off")
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%s %q: %v\n%s", program, args, err, out)
	}
	return string(out)
}

func TestTheModuleWorksAsWrittenAndIsSmall(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "with space", "acme-npu")
	must(t, New(t.Context(), dir, ""))
	if out := offline(t, dir, "make", "test", "check"); !strings.Contains(out, " 0 failed") {
		t.Errorf("make check printed:\n%s", out)
	}
	info, err := os.Stat(filepath.Join(dir, "dist/usr/libexec/keelson/plugins/acme-npu"))
	must(t, err)
	lines := strings.Count(read(t, dir, "main.go"), "\n")
	t.Logf("%d bytes from %d lines", info.Size(), lines)
	if info.Size() > 16_000_000 || lines > 40 {
		t.Error("the limits are 16 MB and 40 lines")
	}
	compiled := offline(t, dir, "go", "list", "-deps", "-test", "./...") + read(t, dir, "go.mod")
	heavy := regexp.MustCompile(`.*(client-go|containerd).*`).FindString(compiled)
	if heavy != "" || !strings.Contains(compiled, "sdk/serve") {
		t.Errorf("the build contains %q, or lacks the SDK", heavy)
	}
}

// The USB example is ready only on a device that has the reader which its config names.
func TestCheckTakesARootAndAConfig(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "with space", "usbreader")
	must(t, New(t.Context(), dir, checkout))
	offline(t, checkout, "cp", "-R", "sdk/examples/usbreader/.", dir)
	const ready = "pass      becomes ready"
	if out := offline(t, dir, "make", "check"); !strings.Contains(out, ready) {
		t.Errorf("with testdata/root, make check printed:\n%s", out)
	}
	must(t, os.Rename(dir+"/testdata/root", dir+"/my root"))
	must(t, os.WriteFile(dir+"/my root/sys/bus/usb/devices/1-2/idVendor", []byte("abcd\n"), 0o644))
	must(t, os.WriteFile(dir+"/../board.toml", []byte("plugins.usbreader.id = 'abcd:00ac'\n"), 0o644))
	if out := offline(t, dir, "make", "check", "ROOT=my root", "CONFIG=../board.toml"); !strings.Contains(out, ready) {
		t.Errorf("with ROOT and CONFIG, make check printed:\n%s", out)
	}
}

func TestTheModuleBuildsFromAGitURLAndStaysPinned(t *testing.T) {
	repository := t.TempDir()
	must(t, os.CopyFS(filepath.Join(repository, "sdk"), os.DirFS(checkout+"/sdk")))
	commit := func() {
		offline(t, repository, "git", "add", ".")
		offline(t, repository, "git", "-c", "user.name=test", "-c", "user.email=test@example.com",
			"-c", "commit.gpgsign=false", "commit", "-qm", "test")
	}
	offline(t, checkout, "cp", "go.mod", "go.sum", repository)
	offline(t, repository, "git", "init", "-q")
	commit()

	dir := filepath.Join(t.TempDir(), "acme")
	must(t, os.Mkdir(dir, 0o755))
	must(t, New(t.Context(), dir, "file://"+repository))
	offline(t, dir, "go", "list", "-deps", "-test", "./...")

	// A colleague's copy has no clone yet, and upstream has moved on.
	must(t, os.RemoveAll(filepath.Join(dir, cloneDir)))
	must(t, os.WriteFile(filepath.Join(repository, "sdk/broken.go"), []byte("not Go"), 0o644))
	commit()
	offline(t, dir, "make")
}

func TestBadInputChangesNothing(t *testing.T) {
	parent := t.TempDir()
	must(t, os.MkdirAll(filepath.Join(parent, "used/work"), 0o755))
	for _, c := range []struct{ dir, keelson, want string }{
		{"Acme_NPU", checkout, "lower-case"},
		{"used", checkout, "in use"},
		{"acme", "nowhere", "neither a folder nor a git URL"},
		{"acme", parent, "not Keelson's source"},
		{"acme", "file://" + parent + "/absent", "git clone"},
	} {
		err := New(t.Context(), filepath.Join(parent, c.dir), c.keelson)
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
		if entries, _ := os.ReadDir(parent); len(entries) != 1 {
			t.Errorf("%+v left %v", c, entries)
		}
	}
}

// TestTheTutorial follows it: each Go block replaces the file that the line above it names.
func TestTheTutorial(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "acme")
	must(t, New(t.Context(), dir, checkout))
	tutorial := read(t, checkout, "docs/guides/write-a-plugin.md")
	blocks := regexp.MustCompile("(?s)`(\\w+\\.go)`:\n\n```go\n(.*?)```").FindAllStringSubmatch(tutorial, -1)
	if len(blocks) < 2 || len(blocks) != strings.Count(tutorial, "```go") {
		t.Fatal("a Go block does not follow its file's name")
	}
	if blocks[0][2] != read(t, dir, "main.go") {
		t.Error("the first block is not the scaffold's main.go")
	}
	for _, block := range blocks {
		must(t, os.WriteFile(filepath.Join(dir, block[1]), []byte(block[2]), 0o644))
	}
	offline(t, dir, "make", "test", "check")
}

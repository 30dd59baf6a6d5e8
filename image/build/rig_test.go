package build

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"keelson.dev/keelson/host/hosttest/testenv"
	"keelson.dev/keelson/image/build/oci"
	"keelson.dev/keelson/image/build/upstream"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/internal/tree"
)

// rig builds with the real plugins and the real kubeadm, and with no network.
type rig struct {
	// checkout has bin/ and rootfs/. bin/ also has the example plugin "recorder".
	checkout, programs string
	cache              *cache.Cache
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRig(t *testing.T) rig {
	t.Helper()
	r := rig{checkout: t.TempDir(), programs: filepath.Dir(testenv.Program(t, kubeadm))}
	compile := exec.CommandContext(t.Context(), "go", "build", "-C", "../..", "-ldflags=-s -w", "-o", r.checkout+"/bin/",
		"./cmd/keelson", "./cmd/keelson-agent", "./cmd/keelson-plugins", "./sdk/examples/recorder")
	must(t, run.Quiet(compile))
	must(t, os.CopyFS(r.checkout+"/rootfs", os.DirFS("../../rootfs")))
	var err error
	r.cache, err = cache.New(t.TempDir(), io.Discard)
	must(t, err)
	return r
}

// withManifests fills the rig's cache with every pinned manifest.
func (r rig) withManifests(t *testing.T) {
	t.Helper()
	dir := os.Getenv("KEELSON_TEST_MANIFESTS")
	if dir == "" {
		testenv.Skip(t, "needs the upstream manifests: set KEELSON_TEST_MANIFESTS to what `keelson-image manifests` prints")
	}
	lock, lockErr := upstream.Pinned()
	source, sourceErr := upstream.FromFolder(dir)
	must(t, errors.Join(lockErr, sourceErr))
	_, err := upstream.Store{Lock: lock, Cache: r.cache, Source: source}.Folder(t.Context(), lock.Names()...)
	must(t, err)
}

// site is a board's folder.
type site struct {
	rig
	dir string
}

// newSite's board leaves out the programs and the control plane's images, which are large.
func (r rig) newSite(t *testing.T, config string, files map[string]string) site {
	t.Helper()
	s := site{r, t.TempDir()}
	s.write(t, "board.toml", config)
	s.write(t, "config.d/00-small.toml", fmt.Sprintf(`[build]
programs.dir = %q
programs.omit = ["containerd", "containerd-shim-runc-v2", "ctr", "runc", "kubeadm", "kubectl", "kubelet"]
images.omit = ["registry.k8s.io/*", "ghcr.io/*"]
`, r.programs))
	for name, text := range files {
		s.write(t, name, text)
	}
	return s
}

func (s site) write(t *testing.T, name, text string) {
	t.Helper()
	file := filepath.Join(s.dir, name)
	must(t, errors.Join(os.MkdirAll(filepath.Dir(file), 0o755), os.WriteFile(file, []byte(text), 0o644)))
}

func (s site) options() Options {
	return Options{Config: s.dir + "/board.toml", Format: Overlay, Keelson: s.checkout, Offline: true}
}

func (s site) out() string { return s.dir + "/board.tar" }

func (s site) build(t *testing.T) (Report, error) {
	return Image(t.Context(), s.cache, s.options(), s.out())
}

// built returns the overlay's paths, with the content of the small files.
func (s site) built(t *testing.T) map[string]string {
	t.Helper()
	_, err := s.build(t)
	must(t, err)
	file, err := os.Open(s.out())
	must(t, err)
	defer func() { _ = file.Close() }()
	files := map[string]string{}
	for archive := tar.NewReader(file); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		must(t, err)
		text, err := io.ReadAll(io.LimitReader(archive, 1<<20))
		must(t, err)
		files["/"+strings.TrimSuffix(header.Name, "/")] = string(text)
	}
}

// wantRefused also wants the folder left as it was.
func (s site) wantRefused(t *testing.T, want string) {
	t.Helper()
	before, after := tree.Tree{}, tree.Tree{}
	must(t, before.Copy("/", s.dir))
	was, err := before.Digest(t.Context(), s.cache)
	must(t, err)
	if _, err := s.build(t); err == nil || !strings.Contains(err.Error(), want) ||
		strings.Contains(err.Error(), "scratch") {
		t.Errorf("got the error %v, want one with %q", err, want)
	}
	must(t, after.Copy("/", s.dir))
	if now, err := after.Digest(t.Context(), s.cache); err != nil || now != was {
		t.Errorf("the failed build changed the folder, which now has %v (%v)", after.Paths(), err)
	}
}

func imageArchive(t *testing.T, name, content string) string {
	t.Helper()
	var archive strings.Builder
	must(t, oci.Image{
		Name: name, Entrypoint: "/app", Layers: []tree.Tree{{"/app": {Mode: 0o755, Text: content}}},
	}.WriteArchive(&archive))
	return archive.String()
}

func otherArch() string {
	if runtime.GOARCH == "arm64" {
		return "amd64"
	}
	return "arm64"
}

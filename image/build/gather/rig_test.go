package gather_test

import (
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/containerd/platforms"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"

	"keelson.dev/keelson/host/services/images/archive"
	"keelson.dev/keelson/image/build/gather"
	"keelson.dev/keelson/image/internal/cache"
)

// meddler may answer a request in the registry's place.
type meddler func(w http.ResponseWriter, r *http.Request) (answered bool)

// server is a real registry on loopback.
type server struct {
	host   string
	meddle atomic.Pointer[meddler]
}

func newServer(t *testing.T) *server {
	t.Helper()
	s, handler := &server{}, registry.New(registry.Logger(log.New(io.Discard, "", 0)))
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if meddle := s.meddle.Load(); meddle == nil || !(*meddle)(w, r) {
			handler.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(listener.Close)
	s.host = listener.Listener.Addr().String()
	return s
}

func (s *server) intercept(meddle meddler) { s.meddle.Store(&meddle) }

// push publishes an index of the images, and returns its name and digest.
func (s *server) push(t *testing.T, path string, images ...v1.Image) (ref, digest string) {
	t.Helper()
	var index v1.ImageIndex = empty.Index
	for _, image := range images {
		platform := must(image.ConfigFile())(t).Platform()
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	ref = s.host + "/" + path
	check(t, remote.WriteIndex(must(name.NewTag(ref))(t), index))
	return ref, must(index.Digest())(t).String()
}

func newLayer(t *testing.T) v1.Layer {
	t.Helper()
	return must(random.Layer(4096, types.DockerLayer))(t)
}

func newImage(t *testing.T, arch string, layers ...v1.Layer) v1.Image {
	t.Helper()
	base := must(mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: arch, RootFS: v1.RootFS{Type: "layers"},
	}))(t)
	return must(mutate.AppendLayers(base, append(layers, newLayer(t))...))(t)
}

func newOptions(t *testing.T) gather.Options {
	t.Helper()
	// Nobody's real credentials take part.
	dir := t.TempDir()
	for _, variable := range []string{"HOME", "DOCKER_CONFIG", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME",
		"REGISTRY_AUTH_FILE"} {
		t.Setenv(variable, filepath.Join(dir, variable))
	}
	return gather.Options{
		Cache:    must(cache.New(filepath.Join(dir, "cache"), io.Discard))(t),
		Platform: "linux/arm64", RetryDelay: time.Millisecond,
	}
}

type result struct {
	pins  map[string]string
	sizes map[string]int64
	files map[string]string
	// seen is what a device finds in the layout.
	seen *archive.Archive
}

func succeed(t *testing.T, opts gather.Options, refs ...string) result {
	t.Helper()
	dir := filepath.Join(t.TempDir(), "layout")
	pins, sizes, err := gather.Images(t.Context(), opts, refs, dir)
	check(t, err)
	r := result{pins: pins, sizes: sizes, files: map[string]string{}}
	r.seen = must(archive.Scan(t.Context(), dir, platforms.Only(platforms.MustParse(opts.Platform)), func(int) {}))(t)
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			r.files[path] = string(must(os.ReadFile(filepath.Join(dir, path)))(t))
		}
		return err
	}))
	return r
}

func fail(t *testing.T, opts gather.Options, ref string, wants ...string) {
	t.Helper()
	parent := t.TempDir()
	_, _, err := gather.Images(t.Context(), opts, []string{ref}, filepath.Join(parent, "layout"))
	for _, want := range append(wants, ref) {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
	if left := must(os.ReadDir(parent))(t); len(left) > 0 {
		t.Errorf("the failure left %v behind", left)
	}
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		check(t, err)
		return value
	}
}

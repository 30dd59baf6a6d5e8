package gather_test

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"keelson.dev/keelson/image/build/gather"
)

func TestOnePlatformAndSharedLayersOnce(t *testing.T) {
	s, opts, base := newServer(t), newOptions(t), newLayer(t)
	arm := newImage(t, "arm64", base)
	first, firstDigest := s.push(t, "team/first:1", newImage(t, "amd64"), arm)
	second, _ := s.push(t, "team/second:1", newImage(t, "arm64", base))

	got := succeed(t, opts, second, first, first)
	if len(got.seen.Images) != 2 || got.seen.Images[0].Names[0] != first || got.pins[first] != firstDigest {
		t.Fatalf("the device sees %d images, and the pins are %v", len(got.seen.Images), got.pins)
	}
	if image := got.seen.Images[0]; image.Target().Digest.String() != firstDigest ||
		image.Manifest.Descriptor.Digest.String() != must(arm.Digest())(t).String() {
		t.Errorf("the device takes manifest %s of %s", image.Manifest.Descriptor.Digest, image.Target().Digest)
	}
	var blobs, total int64
	for path, content := range got.files {
		if strings.HasPrefix(path, "blobs/") {
			blobs, total = blobs+1, total+int64(len(content))
		}
	}
	// An index, a manifest, a config and a layer each, and the base.
	if blobs != 9 || total != got.sizes[first]+got.sizes[second] {
		t.Errorf("%d blobs contain %d bytes, and the sizes are %v", blobs, total, got.sizes)
	}
	if again := succeed(t, newOptions(t), first, second); !maps.Equal(got.files, again.files) {
		t.Error("a second run with an empty cache gives other bytes")
	}
}

func TestPinsOutliveTheTagAndTheRegistry(t *testing.T) {
	s, opts := newServer(t), newOptions(t)
	ref, digest := s.push(t, "app:1", newImage(t, "arm64"))
	first := succeed(t, opts, ref)
	s.push(t, "app:1", newImage(t, "arm64"))

	cold := newOptions(t)
	cold.Pins = first.pins
	if !maps.Equal(first.files, succeed(t, cold, ref).files) {
		t.Error("the pin was not kept when the tag moved")
	}
	s.intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		t.Errorf("asked for %s while offline", r.URL)
		return false
	})
	opts.Offline = true
	succeed(t, opts, s.host+"/app@"+digest)
	fail(t, opts, ref, "nothing pins it")
	if opts.Pins = first.pins; !maps.Equal(first.files, succeed(t, opts, ref).files) {
		t.Error("the cache gives other bytes")
	}
	opts.Cache = newOptions(t).Cache
	fail(t, opts, ref, "the cache lacks")
}

func TestWhatIsNotPublished(t *testing.T) {
	s, opts := newServer(t), newOptions(t)
	ref, _ := s.push(t, "app:1", newImage(t, "amd64"), newImage(t, "arm"))
	fail(t, opts, ref, "not published for linux/arm64, only for [linux/amd64, linux/arm]")
	check(t, remote.Write(must(name.NewTag(s.host+"/single:1"))(t), newImage(t, "amd64")))
	fail(t, opts, s.host+"/single:1", "only for [linux/amd64]")
	fail(t, opts, s.host+"/app:2", "does not have it")
}

func TestDamagedDownloads(t *testing.T) {
	s, opts, layer := newServer(t), newOptions(t), newLayer(t)
	ref, _ := s.push(t, "app:1", newImage(t, "arm64", layer))
	sum, size := must(layer.Digest())(t).String(), must(layer.Size())(t)
	var faults atomic.Int32
	s.intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if !strings.HasSuffix(r.URL.Path, sum) || faults.Load() == 0 {
			return false
		}
		w.Header().Set("Content-Length", fmt.Sprint(size))
		switch faults.Add(-1) {
		case 0:
			_, _ = w.Write(make([]byte, size/2))
		case 1:
			w.WriteHeader(http.StatusServiceUnavailable)
		default:
			_, _ = w.Write(make([]byte, size))
		}
		return true
	})
	faults.Store(100)
	fail(t, opts, ref, "checksum", sum)
	faults.Store(3)
	succeed(t, opts, ref)
}

func TestMirrorsComeFirst(t *testing.T) {
	origin, lacking, mirror, opts := newServer(t), newServer(t), newServer(t), newOptions(t)
	_, mirrored := mirror.push(t, "proxy/app:1", newImage(t, "arm64"))
	app, _ := origin.push(t, "app:1", newImage(t, "arm64"))
	other, otherDigest := origin.push(t, "other:1", newImage(t, "arm64"))
	opts.Mirrors = map[string][]string{origin.host: {lacking.host, "http://" + mirror.host + "/proxy/"}}
	got, want := succeed(t, opts, app, other).pins, (map[string]string{app: mirrored, other: otherDigest})
	if !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestCredentialsFromTheDockerConfig(t *testing.T) {
	s, opts := newServer(t), newOptions(t)
	ref, _ := s.push(t, "app:1", newImage(t, "arm64"))
	s.intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if user, password, _ := r.BasicAuth(); user == "builder" && password == "sesame" {
			return false
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(http.StatusUnauthorized)
		return true
	})
	fail(t, opts, ref, "docker login")
	dir := t.TempDir()
	config := fmt.Appendf(nil, `{"auths": {%q: {"auth": %q}}}`, s.host,
		base64.StdEncoding.EncodeToString([]byte("builder:sesame")))
	check(t, os.WriteFile(filepath.Join(dir, "config.json"), config, 0o600))
	t.Setenv("DOCKER_CONFIG", dir)
	succeed(t, opts, ref)
}

func dockerSave(t *testing.T, ref string, image v1.Image) []byte {
	t.Helper()
	var saved bytes.Buffer
	check(t, tarball.Write(must(name.NewTag(ref))(t), image, &saved))
	return saved.Bytes()
}

func TestArchives(t *testing.T) {
	opts, dir, base := newOptions(t), t.TempDir(), newLayer(t)
	opts.Archives, opts.Offline = []string{dir}, true
	const plain, packed, foreign = "example.com/plain:1", "example.com/packed:1", "example.com/foreign:1"
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	must(zipper.Write(dockerSave(t, packed, newImage(t, "arm64", base))))(t)
	check(t, zipper.Close())
	saved := dockerSave(t, plain, newImage(t, "arm64", base))
	for file, content := range map[string][]byte{
		"plain.tar": saved, "packed.tgz": zipped.Bytes(), "foreign.tar": dockerSave(t, foreign, newImage(t, "amd64")),
		"plain.tar.sha256": []byte("x"),
	} {
		check(t, os.WriteFile(filepath.Join(dir, file), content, 0o644))
	}

	got := succeed(t, opts, plain, packed)
	// A manifest, a config and a layer each, the base, and the layout's two files.
	if len(got.seen.Images) != 2 || len(got.files) != 9 {
		t.Errorf("got %d images in %d files", len(got.seen.Images), len(got.files))
	}
	fail(t, opts, foreign, "foreign.tar does not have it for linux/arm64")
	opts.Pins = map[string]string{plain: "sha256:" + strings.Repeat("0", 64)}
	fail(t, opts, plain, "plain.tar has it with digest "+got.pins[plain], "keelson-image lock")

	opts.Pins = got.pins
	saved[bytes.Index(saved, must(io.ReadAll(must(base.Compressed())(t)))(t))+100] ^= 1
	check(t, os.WriteFile(filepath.Join(dir, "plain.tar"), saved, 0o644))
	fail(t, opts, plain, "plain.tar is damaged", "wrong checksum")
}

func TestTheIndexEntrysPlatformCountsOverTheConfigs(t *testing.T) {
	s, opts, image := newServer(t), newOptions(t), newImage(t, "amd64")
	label := v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: "arm64"}}
	index := mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: image, Descriptor: label})
	ref := s.host + "/app:1"
	check(t, remote.WriteIndex(must(name.NewTag(ref))(t), index))
	dir := t.TempDir()
	check(t, gather.Save(t.Context(), opts, []string{ref}, dir))

	// By the manifest's digest, the index stays behind.
	opts.Archives, opts.Offline = []string{dir}, true
	for _, ref := range []string{ref, s.host + "/app@" + must(image.Digest())(t).String()} {
		if seen := succeed(t, opts, ref).seen; len(seen.Images) != 1 {
			t.Errorf("a device takes %v for another platform's", seen.Foreign)
		}
	}
}

func TestANearMissInTheArchivesIsNamed(t *testing.T) {
	s, opts, dir := newServer(t), newOptions(t), t.TempDir()
	s.push(t, "library/app:1", newImage(t, "arm64"))
	opts.Archives, opts.Mirrors = []string{dir}, map[string][]string{"docker.io": {"http://" + s.host}}
	for file, ref := range map[string]string{"a.tar": "localhost/app:1", "b.tar": s.host + "/tool:2"} {
		check(t, os.WriteFile(filepath.Join(dir, file), dockerSave(t, ref, newImage(t, "arm64")), 0o644))
	}
	fail(t, opts, "docker.io/library/app:1", "one has localhost/app:1")
	fail(t, opts, s.host+"/tool:3", "the archives have only "+s.host+"/tool:2")
	fail(t, opts, s.host+"/team/tool:2", "the archives have only "+s.host+"/tool:2")
	if got := succeed(t, opts, "app:1", "localhost/app:1"); len(got.seen.Images) != 2 {
		t.Errorf("a board that names both got %v", got.pins)
	}
}

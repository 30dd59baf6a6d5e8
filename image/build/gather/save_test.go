package gather_test

import (
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"keelson.dev/keelson/image/build/gather"
)

func wantFiles(t *testing.T, dir string, want int) {
	t.Helper()
	if files := must(os.ReadDir(dir))(t); len(files) != want {
		t.Fatalf("the folder has %v, want %d files", files, want)
	}
}

// fromFolder returns the digests that a build with no network finds there.
func fromFolder(t *testing.T, dir string, refs ...string) map[string]string {
	t.Helper()
	opts := newOptions(t)
	opts.Archives, opts.Offline = []string{dir}, true
	return succeed(t, opts, refs...).pins
}

func TestSaveGoesOnWhereItStopped(t *testing.T) {
	s, dir := newServer(t), filepath.Join(t.TempDir(), "images")
	first, firstDigest := s.push(t, "a/b:1", newImage(t, "amd64"), newImage(t, "arm64"))
	second, secondDigest := s.push(t, "a_b:1", newImage(t, "arm64"))
	refuse := func(part string) {
		s.intercept(func(w http.ResponseWriter, r *http.Request) bool {
			refused := strings.Contains(r.URL.Path, part)
			if refused {
				w.WriteHeader(http.StatusServiceUnavailable)
			}
			return refused
		})
	}
	refuse("/a_b/blobs/")
	if err := gather.Save(t.Context(), newOptions(t), []string{first, second}, dir); err == nil ||
		!strings.Contains(err.Error(), second) {
		t.Fatalf("got %v, want an error about %s", err, second)
	}
	wantFiles(t, dir, 1)

	refuse("/a/b/")
	check(t, gather.Save(t.Context(), newOptions(t), []string{first, second}, dir))
	wantFiles(t, dir, 2)
	if pins := fromFolder(t, dir, first, second); pins[first] != firstDigest || pins[second] != secondDigest {
		t.Errorf("the folder has %v", pins)
	}
}

func TestSaveKeepsUpstreamsNameAndFollowsThePin(t *testing.T) {
	origin, mirror, dir := newServer(t), newServer(t), filepath.Join(t.TempDir(), "images")
	ref, opts := origin.host+"/app:1", newOptions(t)
	opts.Mirrors, opts.Archives = map[string][]string{origin.host: {"http://" + mirror.host}}, []string{dir}
	for range 2 {
		_, digest := mirror.push(t, "app:1", newImage(t, "arm64"))
		opts.Pins = map[string]string{ref: digest}
		check(t, gather.Save(t.Context(), opts, []string{ref}, dir))
		wantFiles(t, dir, 1)
		if got := fromFolder(t, dir, ref)[ref]; got != digest {
			t.Errorf("the folder has %s, want %s", got, digest)
		}
	}
}

package debian

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"keelson.dev/keelson/host/hosttest/testenv"
	"keelson.dev/keelson/image/internal/cache"
)

func TestAListKeepsEpochsAndDropsPasswords(t *testing.T) {
	sum := strings.Repeat("a", 64)
	got, err := parseList("'http://me:secret@mirror.example/z_1%2b2_amd64.deb' z_1%3a1+2_amd64.deb 5 SHA256:" + sum + "\n")
	want := Package{Name: "z", Version: "1:1+2", URL: "http://mirror.example/z_1%2b2_amd64.deb", SHA256: sum}
	if err != nil || len(got) != 1 || got[0] != want {
		t.Errorf("got %v, %v; want %v", got, err, want)
	}
	if _, err := parseList("'http://mirror.example/z.deb' z_1_amd64.deb 5 MD5Sum:abc\n"); err == nil {
		t.Error("a package with no SHA-256 digest was taken")
	}
}

func TestOnlyThePinnedFileEntersTheCache(t *testing.T) {
	if _, err := os.Stat(aptHelper); err != nil {
		testenv.Skip(t, "needs apt")
	}
	mirror := newMirror()
	defer mirror.Close()
	c, err := cache.New(t.TempDir(), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range []struct {
		cache      *cache.Cache
		path, want string
	}{
		{c, "/other", "has checksum"}, {c.Offline(), "/pinned", "is not in the cache"},
		{c, "/pinned", "<nil>"}, {c.Offline(), "/gone", "<nil>"},
	} {
		p := Package{Name: "z", URL: mirror.URL + step.path, SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte("/pinned")))}
		if _, err := Fetch(t.Context(), step.cache, []Package{p}); !strings.Contains(fmt.Sprint(err), step.want) {
			t.Errorf("fetching %s gave %v, want %s", step.path, err, step.want)
		}
	}
}

func TestAPinnedPackageComesFromTheBoardsMirror(t *testing.T) {
	if _, err := os.Stat(aptHelper); err != nil {
		testenv.Skip(t, "needs apt")
	}
	mirror := newMirror()
	defer mirror.Close()
	c, err := cache.New(t.TempDir(), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	p := Package{
		Name: "z", URL: mirror.URL + "/debian/pool/z.deb",
		SHA256: fmt.Sprintf("%x", sha256.Sum256([]byte("/own/pool/z.deb"))),
	}
	if _, err := Fetch(t.Context(), c, AtMirror([]Package{p}, "deb "+mirror.URL+"/own/ bookworm main")); err != nil {
		t.Error(err)
	}
}

// newMirror answers each request with its path.
func newMirror() *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.WriteString(w, r.URL.Path)
	}))
}

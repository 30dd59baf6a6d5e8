package upstream

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"keelson.dev/keelson/image/internal/cache"
)

// site serves each file's own path as its content, unless told to misbehave.
type site struct {
	requests atomic.Int32
	fault    atomic.Pointer[http.HandlerFunc]
}

func (s *site) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.requests.Add(1)
	if fault := s.fault.Load(); fault != nil {
		(*fault)(w, r)
		return
	}
	_, _ = io.WriteString(w, r.URL.Path)
}

func newStore(t *testing.T) (Store, *site) {
	t.Helper()
	upstream := &site{}
	server := httptest.NewServer(upstream)
	t.Cleanup(server.Close)
	release := func(name, version, path string) Release {
		return Release{name, version, []File{{URL: server.URL + path, SHA256: checksum([]byte(path))}}}
	}
	c, err := cache.New(t.TempDir(), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	lock := Lock{[]Release{
		release("net", "1.0.0", "/v1/net.yml"), release("net", "1.1.0", "/v2/net.yml"),
		release("disk", "2.0.0", "/disk.yaml"),
	}}
	return Store{Lock: lock, Cache: c, Source: Download}, upstream
}

func wantFolder(t *testing.T, store Store, want string, names ...string) {
	t.Helper()
	dir, err := store.Folder(t.Context(), names...)
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	files, _ := filepath.Glob(dir + "/*/*/*")
	for _, file := range files {
		content, _ := os.ReadFile(file)
		got = append(got, fmt.Sprintf("%s=%s", strings.TrimPrefix(file, dir+"/"), content))
	}
	if strings.Join(got, " ") != want {
		t.Errorf("the folder contains %q, want %q", got, want)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want an error with %q", err, text)
	}
}

const (
	disk = "disk/2.0.0/disk.yaml=/disk.yaml"
	net  = "net/1.0.0/net.yml=/v1/net.yml net/1.1.0/net.yml=/v2/net.yml"
)

func TestEachFileIsDownloadedOnce(t *testing.T) {
	store, upstream := newStore(t)
	wantFolder(t, store, net, "net")
	wantFolder(t, store, disk+" "+net, "net", "disk")
	wantFolder(t, store, disk, "disk")
	if got := upstream.requests.Load(); got != 3 {
		t.Errorf("%d requests for 3 files", got)
	}
}

func TestABadDownloadIsNotKept(t *testing.T) {
	for message, fault := range map[string]http.HandlerFunc{
		"404 Not Found":      http.NotFound,
		"the lock file pins": func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "please log in") },
		"unexpected EOF":     func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "99") },
	} {
		store, upstream := newStore(t)
		upstream.fault.Store(&fault)
		_, err := store.Folder(t.Context(), "disk")
		wantError(t, err, message)
		upstream.fault.Store(nil)
		wantFolder(t, store, disk, "disk")
	}
}

func TestAFolderStandsInForTheNetwork(t *testing.T) {
	store, upstream := newStore(t)
	dir := t.TempDir()
	err := os.WriteFile(filepath.Join(dir, "any name"), []byte("/disk.yaml"), 0o644)
	if err == nil {
		store.Source, err = FromFolder(dir)
	}
	if err != nil {
		t.Fatal(err)
	}
	wantFolder(t, store, disk, "disk")
	_, err = store.Folder(t.Context(), "net")
	wantError(t, err, "net.yml there")
	if upstream.requests.Load() != 0 {
		t.Error("the network was asked")
	}
	_, err = FromFolder(filepath.Join(dir, "absent"))
	wantError(t, err, "absent")
}

func TestAChangedCacheIsRefused(t *testing.T) {
	store, _ := newStore(t)
	cached, err := store.get(t.Context(), store.Lock.Releases[2].Files[0])
	if err == nil {
		err = os.WriteFile(cached, []byte("edited"), 0o644)
	}
	if err != nil {
		t.Fatal(err)
	}
	_, err = store.Folder(t.Context(), "disk")
	wantError(t, err, "remove "+filepath.Dir(cached))
}

func TestAnUnknownNameListsTheKnown(t *testing.T) {
	store, _ := newStore(t)
	_, err := store.Folder(t.Context(), "dsik")
	wantError(t, err, "choose from disk, net")
}

func TestABadLockIsRefused(t *testing.T) {
	file := fmt.Sprintf(`{url = "https://example.com/a.yml", sha256 = %q}`, checksum(nil))
	for message, release := range map[string]string{
		"twice":         `version = "1"` + "\nfiles = [" + file + "," + file + "]",
		"NAME/VERSION":  `version = ".."` + "\nfiles = [" + file + "]",
		"64 lower-case": `version = "1"` + "\nfiles = [{url = \"https://example.com/a.yml\"}]",
		"unknown key":   `edition = "1"`,
	} {
		_, err := Parse("[[release]]\nname = \"a\"\n" + release)
		wantError(t, err, message)
	}
}

func TestThePinnedURLsAreHTTPS(t *testing.T) {
	lock, err := Pinned()
	if err != nil || len(lock.Releases) == 0 {
		t.Fatalf("%d releases, error %v", len(lock.Releases), err)
	}
	for _, release := range lock.Releases {
		for _, file := range release.Files {
			if !strings.HasPrefix(file.URL, "https://") {
				t.Errorf("%s is not HTTPS", file.URL)
			}
		}
	}
}

package programs

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"keelson.dev/keelson/image/internal/cache"
)

// newStore returns a store whose only releases are the given files, on loopback.
func newStore(t *testing.T, opts Options, files map[string]string) *Store {
	t.Helper()
	t.Setenv("KEELSON_PROGRAMS_DIR", "")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if content, ok := files[r.URL.Path]; ok {
			_, _ = io.WriteString(w, content)
			return
		}
		http.NotFound(w, r)
	}))
	t.Cleanup(server.Close)
	c, err := cache.New(t.TempDir(), io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	store, err := NewStore(c, opts)
	if err != nil {
		t.Fatal(err)
	}
	store.micromamba, store.releases = "", releases{server.URL + "/kubernetes", server.URL + "/runc"}
	return store
}

func sum(content string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(content))) }

const kubeadmPath = "/kubernetes/v1.33.4/bin/linux/" + runtime.GOARCH + "/kubeadm"

func TestOfficialReleasesAreDownloaded(t *testing.T) {
	const runc = "runc." + runtime.GOARCH
	store := newStore(t, Options{Kubernetes: "v1.33.4"}, map[string]string{
		kubeadmPath:                          "kubeadm",
		kubeadmPath + ".sha256":              sum("kubeadm"),
		"/runc/v" + runcVersion + "/" + runc: "runc",
		"/runc/v" + runcVersion + "/runc.sha256sum": "-----BEGIN PGP SIGNED MESSAGE-----\nHash: SHA512\n\n" +
			sum("other") + "  runc.s390x\n" + sum("runc") + "  " + runc + "\n-----BEGIN PGP SIGNATURE-----\n",
	})
	dir, err := store.Folder(t.Context(), "kubeadm", "runc")
	if err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"kubeadm", "runc"} {
		content, _ := os.ReadFile(filepath.Join(dir, name))
		if info, err := os.Stat(filepath.Join(dir, name)); err != nil || string(content) != name || info.Mode()&0o100 == 0 {
			t.Errorf("%s contains %q (error: %v), want its own executable", name, content, err)
		}
	}
}

func TestBadDownloadIsRefusedEveryTime(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"has checksum":        {kubeadmPath: "tampered", kubeadmPath + ".sha256": sum("kubeadm")},
		"no SHA-256 checksum": {kubeadmPath: "kubeadm", kubeadmPath + ".sha256": "<html>Sign in</html>"},
		"404":                 {kubeadmPath: "kubeadm"},
	} {
		store := newStore(t, Options{Kubernetes: "1.33.4"}, files)
		for range 2 {
			if _, err := store.Get(t.Context(), "kubeadm"); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want an error with %q", err, want)
			}
		}
	}
}

func TestOnlyAReleaseThatIsOutOfReachIsCompiled(t *testing.T) {
	t.Setenv("GOPROXY", "off")
	const compiling = "find the Go module of Kubernetes 1.37.999"
	store := newStore(t, Options{Kubernetes: "1.37.999"}, nil)
	if _, err := store.Get(t.Context(), "kubeadm"); err == nil || strings.Contains(err.Error(), compiling) {
		t.Errorf("got %v, want the server's refusal alone", err)
	}
	gone := httptest.NewServer(nil)
	gone.Close()
	store.releases.kubernetes = gone.URL
	if _, err := store.Get(t.Context(), "kubeadm"); err == nil || !strings.Contains(err.Error(), compiling) ||
		!strings.Contains(err.Error(), gone.URL) {
		t.Errorf("got %v, want an error that names both ways", err)
	}
}

func TestUsersFolderIsNotMixedWithOtherKubernetes(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "etcd"), nil, 0o755); err != nil {
		t.Fatal(err)
	}
	store := newStore(t, Options{Kubernetes: "1.33.4", Dir: dir}, map[string]string{
		kubeadmPath: "", kubeadmPath + ".sha256": sum(""),
	})
	if paths, err := store.Get(t.Context(), "etcd"); err != nil || paths["etcd"] != filepath.Join(dir, "etcd") {
		t.Errorf("got %v and %v, want the user's etcd", paths, err)
	}
	if _, err := store.Get(t.Context(), "kubeadm"); err == nil || !strings.Contains(err.Error(), dir) {
		t.Errorf("got %v, want an error that names the folder", err)
	}
}

func TestBadInputIsNamed(t *testing.T) {
	if _, err := NewStore(nil, Options{Kubernetes: "../latest"}); err == nil ||
		!strings.Contains(err.Error(), "../latest") {
		t.Errorf("got %v, want an error that names the version", err)
	}
	if _, err := newStore(t, Options{}, nil).Get(t.Context(), "kubelt"); err == nil ||
		!strings.Contains(err.Error(), "kubelet") {
		t.Errorf("got %v, want an error that lists the names", err)
	}
}

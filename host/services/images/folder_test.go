package images

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/host/services/images/internal/imagetest"
)

func TestACompressedArchiveIsListedOncePerRelease(t *testing.T) {
	options := Options{Dir: t.TempDir(), StateDir: t.TempDir(), Log: hclog.NewNullLogger()}
	path := filepath.Join(options.Dir, "all.tar.gz")
	boot := func(want string) (bytesRead int64) {
		t.Helper()
		folder := newFolder(t.Context(), options)
		found, err := folder.catalog(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		if _, ok := found.find(want); !ok || !found.complete() {
			t.Fatalf("no %s in %+v", want, found.unreadable)
		}
		return folder.bytesRead.Load()
	}
	// Padding gives both releases one size, as they have one name and date.
	release := func(name string) {
		packed := imagetest.Gzip(imagetest.Tar(imagetest.OCI(imagetest.New(name, 1))...))
		imagetest.WriteFile(t, path, append(packed, make([]byte, 110<<10-len(packed))...))
	}
	imagetest.WriteFile(t, path+".sha256", []byte("not an archive"))
	release(app)
	if first, second := boot(app), boot(app); first == 0 || second != 0 {
		t.Errorf("read %d bytes and then %d", first, second)
	}
	release(other)
	boot(other)
	if err := os.Truncate(newScanCache(options.StateDir).file(path), 0); err != nil {
		t.Fatal(err)
	}
	boot(other)
}

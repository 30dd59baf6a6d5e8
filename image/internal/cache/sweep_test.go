package cache_test

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/image/internal/cache"
)

func use(t *testing.T, c *cache.Cache, keys ...string) {
	t.Helper()
	for _, key := range keys {
		_, err := c.Get(t.Context(), cache.Entry{Key: key, Fill: func(_ context.Context, dir string) error {
			return os.Mkdir(filepath.Join(dir, "root"), 0o755)
		}})
		if err != nil {
			t.Fatal(err)
		}
	}
}

// passDays dates everything in the cache back.
func passDays(t *testing.T, c *cache.Cache, days int) {
	t.Helper()
	err := filepath.Walk(c.Dir(), func(file string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		return os.Chtimes(file, time.Time{}, info.ModTime().AddDate(0, 0, -days))
	})
	if err != nil {
		t.Fatal(err)
	}
}

// wantAfterABuild takes entries by their keys, and wants no file of any other.
func wantAfterABuild(t *testing.T, c *cache.Cache, keys ...string) {
	t.Helper()
	scratch, err := c.Scratch()
	if err := errors.Join(err, os.Remove(scratch)); err != nil {
		t.Fatal(err)
	}
	var want []string
	for _, key := range keys {
		want = append(want, key, key+".done", key+".lock")
	}
	slices.Sort(want)
	if got, err := fs.Glob(os.DirFS(c.Dir()), "*/*"); err != nil || !slices.Equal(got, want) {
		t.Errorf("the cache has %v (%v), want %v", got, err, want)
	}
}

func TestLayersThatNobodyUsesGoAndDownloadsStay(t *testing.T) {
	c := open(t, t.TempDir())
	all := []string{"debian/package", "layers/used", "layers/old", "layers/killed", "containers/old", "digests/old"}
	use(t, c, all...)
	passDays(t, c, 100)
	wantAfterABuild(t, c, all...) // their use was not recorded so far
	passDays(t, c, 15)
	wantAfterABuild(t, c, all...)
	use(t, c, "layers/used")
	if err := os.Remove(filepath.Join(c.Dir(), "layers/killed.done")); err != nil {
		t.Fatal(err)
	}
	passDays(t, c, 15)
	wantAfterABuild(t, c, "debian/package", "layers/used")
	use(t, c, "layers/old")
	wantAfterABuild(t, c, "debian/package", "layers/used", "layers/old")
}

func TestALayerThatIsLockedStays(t *testing.T) {
	c := open(t, t.TempDir())
	use(t, c, "layers/busy")
	wantAfterABuild(t, c, "layers/busy")
	passDays(t, c, 30)
	unlock, err := c.Lock(t.Context(), "layers/busy", "")
	if err != nil {
		t.Fatal(err)
	}
	wantAfterABuild(t, c, "layers/busy")
	unlock()
	wantAfterABuild(t, c)
}

func TestALayerThatIsMountedStays(t *testing.T) {
	c, root := open(t, t.TempDir()), t.TempDir()
	use(t, c, "layers/lower-1", "layers/lower-2", "layers/unmounted")
	wantAfterABuild(t, c, "layers/lower-1", "layers/lower-2", "layers/unmounted")
	passDays(t, c, 30)
	layers := "lowerdir=" + c.Dir() + "/layers/lower-1/root:" + c.Dir() + "/layers/lower-2/root"
	if err := unix.Mount("overlay", root, "overlay", unix.MS_RDONLY, layers); err != nil {
		t.Skipf("needs to mount an overlay: %v", err)
	}
	defer func() { _ = unix.Unmount(root, unix.MNT_DETACH) }()
	wantAfterABuild(t, c, "layers/lower-1", "layers/lower-2")
}

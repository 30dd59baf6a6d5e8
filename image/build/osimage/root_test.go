package osimage

import (
	"io/fs"
	"path/filepath"
	"testing"

	"keelson.dev/keelson/image/internal/tree"
)

func mergedUsr(t *testing.T) Root {
	t.Helper()
	files := tree.Tree{"/tmp": {Mode: fs.ModeDir | fs.ModeSticky | 0o777}}
	files.Text("/usr/lib/libc", "")
	files.Link("/lib", "usr/lib")
	files.Link("/usr/lib64", "/lib")
	files.Link("/loop", "loop")
	root := filepath.Join(t.TempDir(), "root")
	if err := files.WriteDir(root); err != nil {
		t.Fatal(err)
	}
	return Root{root}
}

func TestLayerKeepsTheImagesLinksAndModes(t *testing.T) {
	files := tree.Tree{}
	files.Dir("/lib")
	files.Text("/usr/lib64/new/file", "text")
	files.Text("/tmp/file", "text")
	got, err := mergedUsr(t).Fit(files)
	if err != nil {
		t.Fatal(err)
	}
	_, hidesLink := got["/lib"]
	if hidesLink || got["/usr/lib/new/file"].Text != "text" || got["/tmp"].Mode&fs.ModeSticky == 0 {
		t.Errorf("got %v", got)
	}
}

func TestLayerThatWouldBreakTheImageIsRefused(t *testing.T) {
	for _, dest := range []string{"/usr/lib", "/lib/libc/file", "/loop/file"} {
		files := tree.Tree{}
		files.Text(dest, "text")
		if _, err := mergedUsr(t).Fit(files); err == nil {
			t.Errorf("a file at %s was accepted", dest)
		}
	}
}

func TestOnlyWhatIsThereCanBeRemoved(t *testing.T) {
	root := mergedUsr(t)
	for name, want := range map[string]string{"/lib/libc": "/usr/lib/libc", "/lib/added": "/usr/lib/added"} {
		if got, err := root.Removable(name, tree.Tree{"/usr/lib/added": {}}); err != nil || got != want {
			t.Errorf("got %q and %v, want %s", got, err, want)
		}
	}
	for _, name := range []string{"/lib/absent", "lib/libc", "/"} {
		if _, err := root.Removable(name, nil); err == nil {
			t.Errorf("removing %q was accepted", name)
		}
	}
}

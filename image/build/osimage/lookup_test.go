package osimage

import (
	"io/fs"
	"path/filepath"
	"testing"

	"keelson.dev/keelson/image/internal/tree"
)

func mergedUsr(t *testing.T) Image {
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
	return Image{Layers: []string{root}}
}

func TestLayerKeepsTheImagesLinksAndModes(t *testing.T) {
	files := tree.Tree{}
	files.Dir("/lib")
	files.Text("/usr/lib64/new/file", "text")
	files.Text("/tmp/file", "text")
	got, err := mergedUsr(t).fit(files)
	if err != nil {
		t.Fatal(err)
	}
	if _, hidesLink := got["/lib"]; hidesLink || got["/usr/lib/new/file"].Text != "text" || got["/tmp"].Mode&fs.ModeSticky == 0 {
		t.Errorf("got %v", got)
	}
}

func TestLayerThatWouldBreakTheImageIsRefused(t *testing.T) {
	for _, dest := range []string{"/usr/lib", "/lib/libc/file", "/loop/file"} {
		files := tree.Tree{}
		files.Text(dest, "text")
		if _, err := mergedUsr(t).fit(files); err == nil {
			t.Errorf("a file at %s was accepted", dest)
		}
	}
}

func TestRemovals(t *testing.T) {
	image := mergedUsr(t)
	if got, err := image.removals([]string{"/lib/libc"}); err != nil || got["/usr/lib/libc"].Mode != tree.Whiteout {
		t.Errorf("got %v and %v, want a whiteout of /usr/lib/libc", got, err)
	}
	for _, name := range []string{"/lib/absent", "lib/libc", "/"} {
		if _, err := image.removals([]string{name}); err == nil {
			t.Errorf("removing %q was accepted", name)
		}
	}
}

func TestParseAddition(t *testing.T) {
	for arg, want := range map[string]Addition{
		"/a/b:/etc/c":     {"/a/b", "/etc/c"},
		"/a/b:/etc/":      {"/a/b", "/etc/b"},
		"/a/b:1:/etc/c":   {"/a/b:1", "/etc/c"},
		"/overlay:/":      {"/overlay", "/"},
		"/a:/../../etc/c": {"/a", "/etc/c"},
		"/a/b":            {},
		"/a/b:etc":        {},
		":/etc":           {},
	} {
		if got, err := ParseAddition(arg); got != want || (err != nil) != (want == Addition{}) {
			t.Errorf("%q gave %v and %v, want %v", arg, got, err, want)
		}
	}
}

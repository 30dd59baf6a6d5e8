package tree_test

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/sdk/private/textfile"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// copyOf returns a tree copied from a new folder that contains sub/file.
func copyOf(t *testing.T, content string, mode fs.FileMode) tree.Tree {
	t.Helper()
	dir, files := t.TempDir(), tree.Tree{}
	file := filepath.Join(dir, "sub", "file")
	must(t, errors.Join(os.Mkdir(filepath.Dir(file), 0o777), os.WriteFile(file, []byte(content), 0o600),
		os.Chmod(file, mode)))
	must(t, files.Copy("/opt/app", dir))
	return files
}

func TestOnlyRootMayWriteWhatIsCopied(t *testing.T) {
	for source, want := range map[fs.FileMode]fs.FileMode{0o777 | fs.ModeSetuid: 0o755, 0o664: 0o644, 0o600: 0o600} {
		layer := filepath.Join(t.TempDir(), "layer")
		must(t, copyOf(t, "text", source).WriteDir(layer))
		info, err := os.Stat(filepath.Join(layer, "opt/app/sub/file"))
		must(t, err)
		if info.Mode() != want {
			t.Errorf("%v became %v, want %v", source, info.Mode(), want)
		}
	}
}

func TestDigestIsOfContentNotOfOrigin(t *testing.T) {
	c, err := cache.New(t.TempDir(), io.Discard)
	must(t, err)
	digest := func(content string, mode fs.FileMode) string {
		sum, err := copyOf(t, content, mode).Digest(t.Context(), c)
		must(t, err)
		return sum
	}
	original := digest("one", 0o644)
	if digest("one", 0o644) != original {
		t.Error("the same files from another folder have another digest")
	}
	if digest("two", 0o644) == original || digest("one", 0o755) == original {
		t.Error("a change of content or of mode kept the digest")
	}
}

func TestNothingIsWrittenThroughALink(t *testing.T) {
	outside, files := t.TempDir(), tree.Tree{}
	files.Link("/link", outside)
	files.Text("/link/file", "text")
	err := files.WriteDir(filepath.Join(t.TempDir(), "layer"))
	if escaped, _ := os.ReadDir(outside); err == nil || len(escaped) > 0 {
		t.Errorf("got the error %v and the files %v, want an error and no file", err, escaped)
	}
}

func TestAGitLFSPointerGoesIntoNoImage(t *testing.T) {
	dir, pointer := t.TempDir(), "version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 9\n"
	must(t, os.WriteFile(filepath.Join(dir, "firmware.bin"), []byte(pointer), 0o644))
	if err := (tree.Tree{}).Copy("/lib/firmware", dir); !errors.Is(err, textfile.ErrLFSPointer) {
		t.Errorf("got %v", err)
	}
}

package watch_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/host/services/watch"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestChangesWakeTheReader(t *testing.T) {
	root := t.TempDir()
	watcher, err := watch.New(root)
	must(t, err)
	t.Cleanup(func() { must(t, watcher.Close()) })
	at := func(path string) string { return filepath.Join(root, path) }
	write := func(path string) func() error {
		return func() error { return os.WriteFile(at(path), []byte("x"), 0o600) }
	}
	steps := []struct {
		what, watched string
		change        func() error
	}{
		{"its folders appear", "/a/b/file", func() error { return os.MkdirAll(at("a/b"), 0o700) }},
		{"it appears", "/a/b/file", write("a/b/file")},
		{"it is written", "/a/b/file", write("a/b/file")},
		{"a file in the folder appears", "/a/b", write("a/b/new")},
		{"it is replaced", "/a/b/file", func() error { return os.Rename(at("a/b/new"), at("a/b/file")) }},
		{"a link appears", "/link", func() error { return os.Symlink("a/b", at("link")) }},
		{"it is written under a linked folder", "/link/file", write("a/b/file")},
		{"a file in the linked folder is written", "/link", write("a/b/file")},
		{"its folder goes", "/a/b/file", func() error { return os.RemoveAll(at("a")) }},
		{"its folder comes back", "/a/b/file", func() error { return os.MkdirAll(at("a/b"), 0o700) }},
		{"it comes back", "/a/b/file", write("a/b/file")},
	}
	var last *reads.Set
	for _, step := range steps {
		woken := make(chan struct{}, 100)
		set := reads.NewSet(func() { woken <- struct{}{} })
		must(t, watcher.Paths(reads.With(t.Context(), set), step.watched))
		last.Close()
		last = set
		must(t, step.change())
		select {
		case <-woken:
		case <-time.After(time.Minute):
			t.Fatalf("watching %s, no wake-up when %s", step.watched, step.what)
		}
	}
}

func TestNeighbourDoesNotWakeTheReader(t *testing.T) {
	root := t.TempDir()
	watcher, err := watch.New(root)
	must(t, err)
	t.Cleanup(func() { must(t, watcher.Close()) })
	woken := make(chan string, 100)
	for _, path := range []string{"/file", "/marker"} {
		must(t, watcher.Paths(reads.With(t.Context(), reads.NewSet(func() { woken <- path })), path))
	}
	for _, name := range []string{"file2", "fil", "marker"} {
		must(t, os.WriteFile(filepath.Join(root, name), nil, 0o600))
	}
	if first := <-woken; first != "/marker" {
		t.Errorf("the reader of %s was woken", first)
	}
}

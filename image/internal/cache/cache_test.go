package cache_test

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"keelson.dev/keelson/image/internal/cache"
)

func open(t *testing.T, root string) *cache.Cache {
	t.Helper()
	c, err := cache.New(root, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func writing(name string, after func() error) cache.Entry {
	return cache.Entry{Key: "kind/entry", Doing: "filling", Fill: func(_ context.Context, dir string) error {
		return errors.Join(os.WriteFile(filepath.Join(dir, name), nil, 0o644), after())
	}}
}

func wantOnly(t *testing.T, dir, name string) {
	t.Helper()
	if files, err := os.ReadDir(dir); err != nil || len(files) != 1 || files[0].Name() != name {
		t.Errorf("%s contains %v (error: %v), want only %s", dir, files, err, name)
	}
}

func TestRivalsFillAnEntryOnce(t *testing.T) {
	root := t.TempDir()
	var fills atomic.Int32
	var rivals sync.WaitGroup
	for range 8 {
		c := open(t, root)
		rivals.Go(func() {
			dir, err := c.Get(t.Context(), writing("whole", func() error {
				fills.Add(1)
				return nil
			}))
			if err != nil {
				t.Error(err)
			}
			wantOnly(t, dir, "whole")
		})
	}
	rivals.Wait()
	if fills.Load() != 1 {
		t.Errorf("filled %d times, want once", fills.Load())
	}
}

func TestUnfinishedEntryIsNeverServed(t *testing.T) {
	for name, interrupt := range map[string]func(t *testing.T, c *cache.Cache, root string){
		"it failed": func(t *testing.T, c *cache.Cache, _ string) {
			_, err := c.Get(t.Context(), writing("half", func() error { return io.ErrUnexpectedEOF }))
			if !errors.Is(err, io.ErrUnexpectedEOF) {
				t.Fatalf("got %v, want the fill's error", err)
			}
		},
		"its process was killed": func(t *testing.T, _ *cache.Cache, root string) {
			if err := os.MkdirAll(filepath.Join(root, "kind/entry/half"), 0o755); err != nil {
				t.Fatal(err)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			root := t.TempDir()
			c := open(t, root)
			interrupt(t, c, root)
			dir, err := c.Get(t.Context(), writing("whole", func() error { return nil }))
			if err != nil {
				t.Fatal(err)
			}
			wantOnly(t, dir, "whole")
		})
	}
}

func TestFileDigestFollowsALargeFileThatIsReplaced(t *testing.T) {
	c, file := open(t, t.TempDir()), filepath.Join(t.TempDir(), "program")
	var digests []string
	for _, first := range []byte{1, 2, 1} {
		content := append([]byte{first}, make([]byte, 5<<20)...)
		writeErr := errors.Join(os.WriteFile(file+".new", content, 0o644), os.Rename(file+".new", file))
		digest, err := c.FileDigest(t.Context(), file)
		if err := errors.Join(writeErr, err); err != nil {
			t.Fatal(err)
		}
		digests = append(digests, digest)
	}
	if digests[0] == digests[1] || digests[0] != digests[2] {
		t.Errorf("got %q, want the first and the last equal, and the middle one different", digests)
	}
}

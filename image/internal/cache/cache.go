// Package cache keeps downloads and builds outside the checkout. Any number
// of processes may share one cache, and any of them may be killed at any time.
package cache

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"
)

const (
	lockPoll   = 50 * time.Millisecond
	lockSuffix = ".lock"
)

// Cache is a folder of entries, each made once and never changed. Those that
// are assembled from local inputs are removed once nobody has used them for long.
type Cache struct {
	root     string
	progress *progress
	offline  bool
}

// New returns the cache in root. Slow work is reported to progress.
func New(root string, progress io.Writer) (*Cache, error) {
	root, err := filepath.Abs(root)
	if err != nil {
		return nil, fmt.Errorf("find the cache: %w", err)
	}
	return &Cache{root: root, progress: newProgress(progress)}, nil
}

// Default returns the cache in $KEELSON_CACHE, else in the user's cache folder.
func Default(progress io.Writer) (*Cache, error) {
	if root := os.Getenv("KEELSON_CACHE"); root != "" {
		return New(root, progress)
	}
	dir, err := os.UserCacheDir()
	if err != nil {
		return nil, fmt.Errorf("find a cache folder (set KEELSON_CACHE to one): %w", err)
	}
	return New(filepath.Join(dir, "keelson"), progress)
}

// Offline returns the same cache, which refuses to fill an entry that downloads.
func (c *Cache) Offline() *Cache {
	return &Cache{root: c.root, progress: c.progress, offline: true}
}

// Entry describes one folder of the cache.
type Entry struct {
	// Key is the folder's relative path. It must change whenever the content would.
	Key string
	// Doing is shown while Fill runs, as in "building etcd". Empty is silent.
	Doing string
	// Downloads names what Fill gets from the network, if anything.
	Downloads string
	// Fill writes the content into dir, which is empty and is the entry's final path.
	Fill func(ctx context.Context, dir string) error
}

// Get returns the entry's folder, filling it first if nobody has.
func (c *Cache) Get(ctx context.Context, e Entry) (string, error) {
	dir := filepath.Join(c.root, e.Key)
	recordUse(dir) // first, so that a sweep either sees it or has already taken the entry
	if complete(dir) {
		return dir, nil
	}
	if c.offline && e.Downloads != "" {
		return "", fmt.Errorf("%s is not in the cache %s; run `keelson-image lock` or a build with the network first",
			e.Downloads, c.root)
	}
	unlock, err := c.Lock(ctx, e.Key, e.Doing)
	if err != nil {
		return "", err
	}
	defer unlock()
	if complete(dir) {
		return dir, nil
	}
	finish := c.progress.start(e.Doing)
	err = fill(ctx, dir, e)
	finish(err)
	if err != nil {
		return "", errors.Join(err, os.RemoveAll(dir))
	}
	return dir, nil
}

// Lock takes the named lock, which excludes goroutines and processes alike.
// If it has to wait, it says that someone else is doing what doing names.
func (c *Cache) Lock(ctx context.Context, name, doing string) (unlock func(), err error) {
	path := filepath.Join(c.root, name+lockSuffix)
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return nil, fmt.Errorf("make the cache (set KEELSON_CACHE to a writable folder): %w", err)
	}
	lock := flock.New(path)
	held, err := lock.TryLock()
	if err == nil && !held {
		if doing != "" {
			c.progress.printf("waiting for another process that is %s", doing)
		}
		_, err = lock.TryLockContext(ctx, lockPoll)
	}
	if err != nil {
		return nil, fmt.Errorf("lock %s: %w", path, err)
	}
	locked, _ := lock.Stat() // it is open
	if current, _ := os.Stat(path); locked != nil && !os.SameFile(locked, current) {
		_ = lock.Close() // a sweep has removed the file, so it excludes nobody
		return c.Lock(ctx, name, doing)
	}
	return func() { _ = lock.Close() }, nil
}

// Step reports slow work that is not an entry.
func (c *Cache) Step(doing string, work func() error) error {
	finish := c.progress.start(doing)
	err := work()
	finish(err)
	return err
}

// Note shows one line among the progress.
func (c *Cache) Note(line string) { c.progress.printf("%s", line) }

// An entry is filled in place, because some programs record their own path,
// and counts only once this file exists beside it.
func marker(dir string) string { return dir + ".done" }

func complete(dir string) bool {
	_, markerErr := os.Stat(marker(dir))
	_, dirErr := os.Stat(dir)
	return markerErr == nil && dirErr == nil
}

func fill(ctx context.Context, dir string, e Entry) error {
	if err := errors.Join(os.RemoveAll(marker(dir)), os.RemoveAll(dir)); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	if err := e.Fill(ctx, dir); err != nil {
		return err
	}
	if err := filepath.WalkDir(dir, syncFile); err != nil {
		return err
	}
	return os.WriteFile(marker(dir), nil, 0o644)
}

func syncFile(path string, d fs.DirEntry, err error) error {
	if err != nil || (!d.Type().IsRegular() && !d.IsDir()) {
		return err
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}

// Key returns name with a short hash of the inputs appended.
func Key(name string, inputs ...string) string {
	h := sha256.New()
	for _, input := range inputs {
		_, _ = fmt.Fprintf(h, "%d:%s", len(input), input)
	}
	return fmt.Sprintf("%s-%x", name, h.Sum(nil)[:8])
}

// Dir returns the cache's folder.
func (c *Cache) Dir() string { return c.root }

package upstream

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/image/internal/cache"
)

const parallelDownloads = 8

// Source supplies the content of a file that the cache lacks.
type Source func(ctx context.Context, file File) ([]byte, error)

// Store gets a lock's files into a cache.
type Store struct {
	Lock   Lock
	Cache  *cache.Cache
	Source Source
}

// Folder returns a folder of the cache that contains every version of the named
// add-ons, as NAME/VERSION/FILE.
func (s Store) Folder(ctx context.Context, names ...string) (string, error) {
	files, err := s.Lock.files(names)
	if err != nil {
		return "", err
	}
	var inputs []string
	for _, place := range slices.Sorted(maps.Keys(files)) {
		inputs = append(inputs, place, files[place].SHA256)
	}
	return s.Cache.Get(ctx, cache.Entry{
		Key:   cache.Key("manifests/folder", inputs...),
		Doing: "getting the upstream manifests",
		Fill: func(ctx context.Context, dir string) error {
			group, ctx := errgroup.WithContext(ctx)
			group.SetLimit(parallelDownloads)
			for place, file := range files {
				group.Go(func() error { return s.copy(ctx, file, filepath.Join(dir, place)) })
			}
			return group.Wait()
		},
	})
}

func (s Store) copy(ctx context.Context, file File, dest string) error {
	cached, err := s.get(ctx, file)
	if err != nil {
		return err
	}
	content, err := os.ReadFile(cached)
	if err != nil {
		return err
	}
	if checksum(content) != file.SHA256 {
		return fmt.Errorf("the cached copy of %s has been changed; remove %s and try again", file.URL, filepath.Dir(cached))
	}
	if err := os.MkdirAll(filepath.Dir(dest), 0o755); err != nil {
		return err
	}
	return os.WriteFile(dest, content, 0o644)
}

// get keeps each file by its checksum, so that no selection fetches it again.
func (s Store) get(ctx context.Context, file File) (string, error) {
	const name = "content"
	dir, err := s.Cache.Get(ctx, cache.Entry{
		Key:       "manifests/sha256-" + file.SHA256,
		Downloads: file.URL,
		Fill: func(ctx context.Context, dir string) error {
			content, err := s.Source(ctx, file)
			if err != nil {
				return err
			}
			if got := checksum(content); got != file.SHA256 {
				return fmt.Errorf("%s has checksum %s, but the lock file pins %s; "+
					"it was discarded, so check for a proxy or a changed release", file.URL, got, file.SHA256)
			}
			return os.WriteFile(filepath.Join(dir, name), content, 0o644)
		},
	})
	return filepath.Join(dir, name), err
}

func checksum(content []byte) string { return fmt.Sprintf("%x", sha256.Sum256(content)) }

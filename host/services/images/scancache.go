package images

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/containerd/platforms"

	"keelson.dev/keelson/host/services/images/archive"
	"keelson.dev/keelson/sdk/private/durable"
)

const (
	// cacheVersion changes whenever a scan would find something else.
	cacheVersion        = 2
	samples, sampleSize = 8, 16 << 10
)

// scanCache keeps the tables of contents of compressed archives, a file for each.
// It says nothing of what was imported. With no folder it keeps nothing.
type scanCache struct{ dir string }

type cachedScan struct {
	Key     string
	Archive *archive.Archive
}

func newScanCache(stateDir string) scanCache {
	if stateDir == "" {
		return scanCache{}
	}
	return scanCache{dir: filepath.Join(stateDir, "image-archives")}
}

// key is empty for an archive that is cheap to list. In a reproducible image two
// releases of a file may agree in time, inode and size, so content decides: the
// samples include the end, where gzip and zstd keep a checksum of the whole.
func (c scanCache) key(path string) string {
	if format, err := archive.Detect(path); err != nil || !format.Compressed() || c.dir == "" {
		return ""
	}
	file, err := os.Open(path)
	if err != nil {
		return ""
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return ""
	}
	hash := sha256.New()
	for i := range int64(samples) {
		offset := max(0, info.Size()-sampleSize) * i / (samples - 1)
		if _, err := io.Copy(hash, io.NewSectionReader(file, offset, sampleSize)); err != nil {
			return ""
		}
	}
	return fmt.Sprintf("%d %s %d %d %x",
		cacheVersion, platforms.DefaultString(), info.Size(), info.ModTime().UnixNano(), hash.Sum(nil))
}

func (c scanCache) file(path string) string { return filepath.Join(c.dir, filepath.Base(path)+".json") }

// load returns nil unless it has this very archive.
func (c scanCache) load(path, key string) *archive.Archive {
	if key == "" {
		return nil
	}
	var cached cachedScan
	content, err := os.ReadFile(c.file(path))
	if err != nil || json.Unmarshal(content, &cached) != nil || cached.Key != key || cached.Archive == nil {
		return nil
	}
	cached.Archive.Path = path
	return cached.Archive
}

func (c scanCache) save(found *archive.Archive, key string) error {
	if key == "" {
		return nil
	}
	content, err := json.Marshal(cachedScan{Key: key, Archive: found})
	if err != nil {
		return err
	}
	return durable.WriteFile(c.file(found.Path), content, 0o600)
}

// keepOnly forgets the archives of earlier releases.
func (c scanCache) keepOnly(archives []*archive.Archive) {
	keep := map[string]bool{}
	for _, found := range archives {
		keep[c.file(found.Path)] = true
	}
	entries, _ := os.ReadDir(c.dir) // there may be no cache
	for _, entry := range entries {
		if file := filepath.Join(c.dir, entry.Name()); !keep[file] {
			_ = os.Remove(file) // harmless if it stays
		}
	}
}

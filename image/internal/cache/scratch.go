package cache

import (
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// scratchLife is longer than any build.
const scratchLife = 24 * time.Hour

// Scratch makes a private folder for large files, which /tmp may have no room
// for. The caller removes it; one that a killed process left goes after a day.
// Every build starts here, so it also sweeps the cache.
func (c *Cache) Scratch() (string, error) {
	parent := filepath.Join(c.root, "scratch")
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return "", fmt.Errorf("make the cache (set KEELSON_CACHE to a writable folder): %w", err)
	}
	entries, _ := os.ReadDir(parent) // sweeping is best effort
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > scratchLife {
			_ = os.RemoveAll(filepath.Join(parent, entry.Name()))
		}
	}
	c.sweep()
	return os.MkdirTemp(parent, "build-")
}

package cache

import (
	"context"
	_ "crypto/sha256"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/sdk/private/fileset"
)

// rememberAbove is the size from which hashing costs more than a look-up.
const rememberAbove = 4 << 20

// FileDigest returns the SHA-256 of a file. A large file is read again only
// once its inode has changed.
func (c *Cache) FileDigest(ctx context.Context, file string) (string, error) {
	var stat unix.Stat_t
	if err := unix.Stat(file, &stat); err != nil {
		return "", &os.PathError{Op: "stat", Path: file, Err: err}
	}
	if stat.Size <= rememberAbove {
		return fileset.Hash(file)
	}
	dir, err := c.Get(ctx, Entry{
		Key: Key("digests/file", file, fmt.Sprint(stat.Dev, stat.Ino, stat.Size, stat.Mtim, stat.Ctim)),
		Fill: func(_ context.Context, dir string) error {
			sum, err := fileset.Hash(file)
			if err != nil {
				return err
			}
			return os.WriteFile(filepath.Join(dir, "sha256"), []byte(sum), 0o644)
		},
	})
	if err != nil {
		return "", err
	}
	sum, err := os.ReadFile(filepath.Join(dir, "sha256"))
	return string(sum), err
}

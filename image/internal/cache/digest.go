package cache

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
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
		return hashFile(file)
	}
	dir, err := c.Get(ctx, Entry{
		Key: Key("digests/file", file, fmt.Sprint(stat.Dev, stat.Ino, stat.Size, stat.Mtim, stat.Ctim)),
		Fill: func(_ context.Context, dir string) error {
			digest, err := hashFile(file)
			if err != nil {
				return err
			}
			return os.WriteFile(filepath.Join(dir, "sha256"), []byte(digest), 0o644)
		},
	})
	if err != nil {
		return "", err
	}
	digest, err := os.ReadFile(filepath.Join(dir, "sha256"))
	return string(digest), err
}

func hashFile(file string) (string, error) {
	f, err := os.Open(file)
	if err != nil {
		return "", err
	}
	defer func() { _ = f.Close() }()
	hash := sha256.New()
	if _, err := io.Copy(hash, f); err != nil {
		return "", err
	}
	return fmt.Sprintf("%x", hash.Sum(nil)), nil
}

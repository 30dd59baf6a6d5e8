package debian

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/internal/run"
)

const (
	parallelDownloads = 8
	// aptHelper downloads as apt does, with its proxies, credentials and retries.
	aptHelper = "/usr/lib/apt/apt-helper"
)

// AtMirror has pinned packages looked for at the given mirror first, if there is one.
func AtMirror(packages []Package, mirror string) []Package {
	words := strings.Fields(mirror)
	at := slices.IndexFunc(words, func(word string) bool { return strings.Contains(word, ":/") })
	if at < 0 {
		return packages
	}
	packages = slices.Clone(packages)
	for i, p := range packages {
		packages[i].mirror = strings.TrimSuffix(words[at], "/") + p.URL[max(strings.LastIndex(p.URL, "/pool/"), 0):]
	}
	return packages
}

// Fetch gets the packages into the cache, and returns their files in order.
func Fetch(ctx context.Context, c *cache.Cache, packages []Package) ([]string, error) {
	files := make([]string, len(packages))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelDownloads)
	for i, p := range packages {
		group.Go(func() (err error) {
			files[i], err = p.fetch(ctx, c)
			return err
		})
	}
	return files, group.Wait()
}

func (p Package) fetch(ctx context.Context, c *cache.Cache) (string, error) {
	const name = "package.deb"
	dir, err := c.Get(ctx, cache.Entry{
		Key:       "debian/sha256-" + p.SHA256,
		Downloads: fmt.Sprintf("the Debian package %s %s", p.Name, p.Version),
		Fill: func(ctx context.Context, dir string) error {
			file := filepath.Join(dir, name)
			if err := p.download(ctx, file); err != nil {
				return fmt.Errorf("download %s %s (check the network; "+
					"if the mirror has dropped this version, run `keelson-image lock`): %w", p.Name, p.Version, err)
			}
			got, err := c.FileDigest(ctx, file)
			if err == nil && got != p.SHA256 {
				return fmt.Errorf("%s has checksum %s, but %s is pinned; it was discarded, so check the mirror and the lock file",
					p.URL, got, p.SHA256)
			}
			return err
		},
	})
	return filepath.Join(dir, name), err
}

// download falls back on the pinned URL: security updates have an archive of their own.
func (p Package) download(ctx context.Context, file string) error {
	from := func(url string) error {
		return run.Quiet(exec.CommandContext(ctx, aptHelper, "-qq", "-o", "Acquire::Retries=3", "download-file", url, file))
	}
	if p.mirror != "" && from(p.mirror) == nil {
		return nil
	}
	return from(p.URL)
}

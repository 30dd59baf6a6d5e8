package programs

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"keelson.dev/keelson/image/internal/cache"
)

// Helm renders charts on the workstation. No node runs it, so Names leaves it out.
const Helm = "helm"

func (s *Store) helm(ctx context.Context) (string, error) {
	if s.micromamba == "" {
		return s.downloadHelm(ctx, helmReleases)
	}
	return s.fromConda(ctx, Helm, Helm, helmVersion, "kubernetes-helm")
}

func (s *Store) downloadHelm(ctx context.Context, base string) (string, error) {
	const platform = "linux-" + runtime.GOARCH
	url := fmt.Sprintf("%s/helm-v%s-%s.tar.gz", base, helmVersion, platform)
	dir, err := s.cache.Get(ctx, cache.Entry{
		Key:       fmt.Sprintf("programs/release-helm-%s-%s", helmVersion, runtime.GOARCH),
		Doing:     "downloading helm " + helmVersion,
		Downloads: "helm " + helmVersion,
		Fill: func(ctx context.Context, dir string) error {
			archive := filepath.Join(dir, "helm.tar.gz")
			if err := downloadVerified(ctx, url, url+".sha256sum", archive); err != nil {
				return err
			}
			if err := extractProgram(archive, platform+"/helm", filepath.Join(dir, Helm)); err != nil {
				return fmt.Errorf("take helm out of %s: %w", url, err)
			}
			return os.Remove(archive)
		},
	})
	return filepath.Join(dir, Helm), err
}

func extractProgram(archive, member, dest string) error {
	file, err := os.Open(archive)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	plain, err := gzip.NewReader(file)
	if err != nil {
		return err
	}
	for entries := tar.NewReader(plain); ; {
		header, err := entries.Next()
		if err != nil {
			return fmt.Errorf("find %s: %w", member, err)
		} else if header.Name != member {
			continue
		}
		out, err := os.OpenFile(dest, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o755)
		if err != nil {
			return err
		}
		_, err = io.Copy(out, entries)
		return errors.Join(err, out.Close())
	}
}

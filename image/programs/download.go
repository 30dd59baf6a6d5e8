package programs

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"

	"keelson.dev/keelson/image/cache"
	"keelson.dev/keelson/sdk/download"
)

// releases holds the base URLs of the official releases.
type releases struct{ kubernetes, runc string }

// download gets a Kubernetes program or runc from its official release.
func (s *Store) download(ctx context.Context, name string) (string, error) {
	version := s.kubernetes
	url := fmt.Sprintf("%s/v%s/bin/linux/%s/%s", s.releases.kubernetes, version, s.arch, name)
	sumsURL := url + ".sha256"
	if name == "runc" {
		version = runcVersion
		url = fmt.Sprintf("%s/v%s/runc.%s", s.releases.runc, version, s.arch)
		sumsURL = fmt.Sprintf("%s/v%s/runc.sha256sum", s.releases.runc, version)
	}
	dir, err := s.cache.Get(ctx, cache.Entry{
		Key:       fmt.Sprintf("programs/release-%s-%s-%s", name, version, s.arch),
		Doing:     fmt.Sprintf("downloading %s %s", name, version),
		Downloads: name + " " + version,
		Fill: func(ctx context.Context, dir string) error {
			return downloadVerified(ctx, url, sumsURL, filepath.Join(dir, name))
		},
	})
	return filepath.Join(dir, name), err
}

func downloadVerified(ctx context.Context, url, sumsURL, dest string) error {
	sum, err := download.Sum(ctx, sumsURL, path.Base(url))
	if err == nil {
		err = download.File(ctx, url, sum, dest)
	}
	if errors.Is(err, download.ErrUnreachable) || errors.Is(err, download.ErrRefused) {
		return fmt.Errorf("%w; check the version and the network, or give your own binaries with --programs-dir", err)
	}
	return err
}

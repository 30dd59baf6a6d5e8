package programs

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"

	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/sdk/private/download"
)

// releases contains the base URLs of the official releases.
type releases struct{ kubernetes, runc string }

// downloadRunc gets runc from its official release.
func (s *Store) downloadRunc(ctx context.Context) (string, error) {
	release := s.releases.runc + "/v" + runcVersion
	dir, err := s.cache.Get(ctx, cache.Entry{
		Key:       fmt.Sprintf("programs/release-runc-%s-%s", runcVersion, s.arch),
		Doing:     "downloading runc " + runcVersion,
		Downloads: "runc " + runcVersion,
		Fill: func(ctx context.Context, dir string) error {
			return downloadVerified(ctx, release+"/runc."+s.arch, release+"/runc.sha256sum", filepath.Join(dir, "runc"))
		},
	})
	return filepath.Join(dir, "runc"), err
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

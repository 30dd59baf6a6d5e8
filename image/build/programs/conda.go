package programs

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"

	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/internal/run"
)

// install gets a Kubernetes program or runc from conda-forge. These builds
// are dynamically linked, and runc's libseccomp is in ../lib beside it.
func (s *Store) install(ctx context.Context, name string) (string, error) {
	if name == "runc" {
		return s.fromConda(ctx, name, name, runcVersion, name)
	}
	return s.fromConda(ctx, name, "kubernetes", s.kubernetes, "kubernetes-server", "kubernetes-node", "kubernetes-client")
}

// fromConda installs the packages of one product, and returns the named program among them.
func (s *Store) fromConda(ctx context.Context, name, product, version string, packages ...string) (string, error) {
	// One at a time, as they share micromamba's own package cache.
	unlock, err := s.cache.Lock(ctx, "programs/conda", "")
	if err != nil {
		return "", err
	}
	defer unlock()
	dir, err := s.cache.Get(ctx, cache.Entry{
		Key:       fmt.Sprintf("programs/conda-%s-%s", product, version),
		Doing:     fmt.Sprintf("installing %s %s from conda-forge", product, version),
		Downloads: product + " " + version,
		Fill: func(ctx context.Context, dir string) error {
			args := []string{
				"create", "--yes", "--quiet", "--prefix", filepath.Join(dir, "env"),
				"--override-channels", "--channel", "conda-forge",
			}
			for _, p := range packages {
				args = append(args, p+"=="+version)
			}
			if err := run.Quiet(exec.CommandContext(ctx, s.micromamba, args...)); err != nil {
				return fmt.Errorf("%w\nchoose another version, or give your own binaries "+
					"with build.programs.dir or --programs-dir", err)
			}
			return nil
		},
	})
	return filepath.Join(dir, "env", "bin", name), err
}

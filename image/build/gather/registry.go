package gather

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strings"
	"time"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/sdk/private/retry"
)

const attempts = 4

// registry stands for every registry and mirror, behind the cache.
type registry struct {
	cache    *cache.Cache
	platform ocispec.Platform
	mirrors  map[string][]string
	offline  bool
	delay    time.Duration
}

func newRegistry(opts Options, platform ocispec.Platform) (*registry, error) {
	for origin, mirrors := range opts.Mirrors {
		for _, mirror := range mirrors {
			if _, err := repositoryAt(mirror, "image"); err != nil {
				return nil, fmt.Errorf("a mirror of %s is not HOST[:PORT][/PREFIX]; credentials belong in the Docker config",
					origin)
			}
		}
	}
	return &registry{
		cache: opts.Cache, platform: platform, mirrors: opts.Mirrors, offline: opts.Offline,
		delay: cmp.Or(opts.RetryDelay, time.Second),
	}, nil
}

func repositoryAt(location, path string) (name.Repository, error) {
	var options []name.Option
	location, plain := strings.CutPrefix(strings.TrimPrefix(location, "https://"), "http://")
	if plain {
		options = append(options, name.Insecure)
	}
	host, prefix, _ := strings.Cut(strings.TrimSuffix(location, "/"), "/")
	server, err := name.NewRegistry(host, append(options, name.StrictValidation)...)
	return server.Repo(prefix, path), err
}

// resolve asks which digest a tag stands for now.
func (r *registry) resolve(ctx context.Context, image string) (sum digest.Digest, err error) {
	if r.offline {
		return "", errors.New("no archive has it and nothing pins it, so it cannot be had offline; " +
			"run keelson-image lock with a network")
	}
	tag := image[strings.LastIndex(image, ":")+1:]
	err = r.ask(ctx, image, func(ctx context.Context, repository name.Repository) error {
		described, err := remote.Get(repository.Tag(tag), remoteOptions(ctx)...)
		if err == nil {
			sum = digest.Digest(described.Digest.String())
		}
		return err
	})
	return sum, err
}

// remoteOptions leaves retries to ask, which also covers a body that breaks off.
func remoteOptions(ctx context.Context) []remote.Option {
	return []remote.Option{
		remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithUserAgent("keelson-image"),
		remote.WithRetryBackoff(remote.Backoff{Steps: 1}), remote.WithRetryStatusCodes(),
	}
}

type request func(ctx context.Context, repository name.Repository) error

// ask tries the image's mirrors and then its own registry, and after a pause
// again those whose failure may pass.
func (r *registry) ask(ctx context.Context, image string, do request) error {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return err
	}
	locations := append(append([]string{}, r.mirrors[reference.Domain(named)]...), reference.Domain(named))
	failures := make([]error, len(locations))
	backoff := retry.Backoff{First: r.delay, Max: r.delay << attempts}
	for attempt := range attempts {
		again := false
		for i, location := range locations {
			if attempt > 0 && !mayPass(failures[i]) {
				continue
			}
			repository, err := repositoryAt(location, reference.Path(named))
			if err == nil {
				err = do(ctx, repository)
			}
			if _, onDisk := errors.AsType[*fs.PathError](err); err == nil || onDisk {
				return err
			}
			failures[i], again = explain(location, err), again || mayPass(err)
		}
		if !again || attempt == attempts-1 {
			break
		}
		if err := backoff.Wait(ctx); err != nil {
			return err
		}
	}
	return errors.Join(failures...)
}

func statusOf(err error) int {
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		return refusal.StatusCode
	}
	return 0
}

func mayPass(err error) bool {
	status := statusOf(err)
	return status == 0 || status == http.StatusRequestTimeout || status == http.StatusTooManyRequests ||
		status >= http.StatusInternalServerError
}

func explain(location string, err error) error {
	switch statusOf(err) {
	case http.StatusNotFound:
		return fmt.Errorf("%s does not have it; check the name, or give an archive (%w)", location, err)
	case http.StatusUnauthorized, http.StatusForbidden:
		return fmt.Errorf("%s refuses it; check the name, and log in with docker login or set DOCKER_CONFIG (%w)",
			location, err)
	}
	return fmt.Errorf("%s failed; try again, or give a mirror or an archive (%w)", location, err)
}

package gather

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/opencontainers/go-digest"

	"keelson.dev/keelson/image/internal/cache"
)

// silenceLimit ends a download whose connection died without a word.
const silenceLimit = 2 * time.Minute

var errChecksum = errors.New("wrong checksum")

// opener starts a download.
type opener func(ctx context.Context, ref name.Digest) (io.ReadCloser, error)

func openManifest(ctx context.Context, ref name.Digest) (io.ReadCloser, error) {
	described, err := remote.Get(ref, remoteOptions(ctx)...)
	if err != nil {
		return nil, err
	}
	return io.NopCloser(bytes.NewReader(described.Manifest)), nil
}

func openBlob(ctx context.Context, ref name.Digest) (io.ReadCloser, error) {
	layer, err := remote.Layer(ref, remoteOptions(ctx)...)
	if err != nil {
		return nil, err
	}
	return layer.Compressed()
}

// cached returns the file that contains a blob, and downloads it if need be.
func (r *registry) cached(
	ctx context.Context, image string, sum digest.Digest, doing string, open opener,
) (string, error) {
	if err := sum.Validate(); err != nil {
		return "", fmt.Errorf("digest %q: %w", sum, err)
	}
	const file = "blob"
	dir, err := r.cache.Get(ctx, cache.Entry{
		Key:   filepath.Join("registry", sum.Algorithm().String(), sum.Encoded()),
		Doing: doing,
		Fill: func(ctx context.Context, dir string) error {
			if r.offline {
				return fmt.Errorf("the cache lacks its part %s; build once with a network, or give an archive", sum)
			}
			return r.ask(ctx, image, func(ctx context.Context, repository name.Repository) error {
				return download(ctx, open, repository.Digest(sum.String()), filepath.Join(dir, file))
			})
		},
	})
	return filepath.Join(dir, file), err
}

func download(ctx context.Context, open opener, ref name.Digest, file string) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(silenceLimit, func() { cancel(fmt.Errorf("nothing arrived for %s", silenceLimit)) })
	defer silence.Stop()
	body, err := open(ctx, ref)
	if err != nil {
		return err
	}
	defer func() { _ = body.Close() }()
	return writeVerified(file, io.TeeReader(body, postponer{silence}), digest.Digest(ref.DigestStr()))
}

// postponer starts a timer again whenever bytes pass.
type postponer struct{ timer *time.Timer }

func (p postponer) Write(data []byte) (int, error) {
	p.timer.Reset(silenceLimit)
	return len(data), nil
}

func writeVerified(file string, from io.Reader, want digest.Digest) error {
	out, err := os.Create(file)
	if err != nil {
		return err
	}
	digester := want.Algorithm().Digester()
	_, err = io.Copy(io.MultiWriter(out, digester.Hash()), from)
	if err = errors.Join(err, out.Chmod(0o644), out.Close()); err != nil {
		return err
	}
	if got := digester.Digest(); got != want {
		return fmt.Errorf("%w: the part %s reads as %s", errChecksum, want, got)
	}
	return nil
}

func damagedCache(file string) error {
	return fmt.Errorf("%w in the cache; delete %s and try again", errChecksum, filepath.Dir(file))
}

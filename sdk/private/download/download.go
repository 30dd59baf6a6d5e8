// Package download gets files over HTTP. [File] gets a released program in one go, verified by its SHA-256.
// [Resume] gets a large file from a [Source] onto a device, through broken links and power cuts.
package download

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"keelson.dev/keelson/sdk/private/errkind"
)

var (
	// ErrUnreachable marks a failure in which the server gave no answer.
	ErrUnreachable = errors.New("unreachable")
	// ErrRefused marks an answer other than the file.
	ErrRefused = errors.New("refused")
)

// Sum reads a file's checksum from a list in sha256sum's format, which may be
// wrapped in a PGP signature, or from a bare checksum.
func Sum(ctx context.Context, sumsURL, file string) (string, error) {
	var sums strings.Builder
	if err := get(ctx, sumsURL, &sums); err != nil {
		return "", err
	}
	if bare := strings.TrimSpace(sums.String()); len(bare) == 2*sha256.Size {
		return bare, nil
	}
	for line := range strings.Lines(sums.String()) {
		if fields := strings.Fields(line); len(fields) == 2 && strings.TrimPrefix(fields[1], "*") == file {
			return fields[0], nil
		}
	}
	return "", fmt.Errorf("%s contains no SHA-256 checksum for %s", sumsURL, file)
}

// File writes an executable, synced, and leaves none behind if it fails. The
// watchers see its bytes as they arrive.
func File(ctx context.Context, url, sum, dest string, watchers ...io.Writer) error {
	file, err := os.OpenFile(dest, os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o755)
	if err != nil {
		return err
	}
	hash := sha256.New()
	err = errors.Join(get(ctx, url, io.MultiWriter(append(watchers, file, hash)...)), file.Sync(), file.Close())
	if got := hex.EncodeToString(hash.Sum(nil)); err == nil && !strings.EqualFold(got, sum) {
		err = fmt.Errorf("%s has checksum %s, but should have %s; the download was discarded", url, got, sum)
	}
	if err != nil {
		return errors.Join(err, os.Remove(dest))
	}
	return nil
}

func get(ctx context.Context, url string, to io.Writer) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := new(http.Client).Do(request)
	if err != nil {
		return errkind.Mark(err, ErrUnreachable)
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return errkind.Mark(fmt.Errorf("%s: %s", url, response.Status), ErrRefused)
	}
	if _, err := io.Copy(to, response.Body); err != nil {
		return fmt.Errorf("download %s: %w", url, err)
	}
	return nil
}

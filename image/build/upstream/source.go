package upstream

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"time"

	"keelson.dev/keelson/sdk/manifest"
)

const (
	maxSize = int64(manifest.MaxFileSize)
	// downloadLimit lets the largest file through a 64 kbit/s line.
	downloadLimit = 2 * time.Minute
)

// Download is the [Source] that asks a file's official URL.
func Download(ctx context.Context, file File) ([]byte, error) {
	content, err := download(ctx, file.URL)
	if err != nil {
		return nil, fmt.Errorf("%w; check the network, or fill the cache with `keelson-image manifests --from DIR`", err)
	}
	return content, nil
}

func download(ctx context.Context, url string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	response, err := (&http.Client{Timeout: downloadLimit}).Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", url, response.Status)
	}
	content, err := io.ReadAll(io.LimitReader(response.Body, maxSize))
	if err != nil {
		return nil, fmt.Errorf("download %s: %w", url, err)
	}
	return content, nil
}

// FromFolder returns a [Source] that finds files under dir by their checksums,
// whatever they are called.
func FromFolder(dir string) (Source, error) {
	fsys, found := os.DirFS(dir), map[string]string{}
	err := fs.WalkDir(fsys, ".", func(name string, _ fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if info, err := fs.Stat(fsys, name); err == nil && info.Mode().IsRegular() && info.Size() <= maxSize {
			content, err := fs.ReadFile(fsys, name)
			found[checksum(content)] = name
			return err
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read the folder %s: %w", dir, err)
	}
	return func(_ context.Context, file File) ([]byte, error) {
		name, ok := found[file.SHA256]
		if !ok {
			return nil, fmt.Errorf("no file under %s has the checksum %s; save %s there", dir, file.SHA256, file.URL)
		}
		return fs.ReadFile(fsys, name)
	}, nil
}

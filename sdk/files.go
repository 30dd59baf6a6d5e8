package sdk

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"keelson.dev/keelson/sdk/private/durable"
)

// Path returns where a device path is found under Root.
func (h *Host) Path(path string) string { return filepath.Join("/", h.Root, path) }

// ReadFile watches a device path and reads it. A missing file is [fs.ErrNotExist].
func (h *Host) ReadFile(ctx context.Context, path string) ([]byte, error) {
	if err := h.Watch.Paths(ctx, path); err != nil {
		return nil, err
	}
	return os.ReadFile(h.Path(path))
}

// WriteFile gives a device path this content and mode, atomically and durably,
// making folders as needed. A file that is right already is not touched.
func (h *Host) WriteFile(path string, content []byte, mode fs.FileMode) error {
	return durable.WriteFile(h.Path(path), content, mode)
}

// CheckFile is ready if a device path has this content, and has drifted if not.
func (h *Host) CheckFile(ctx context.Context, path string, content []byte) (Status, error) {
	found, err := h.ReadFile(ctx, path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return Drifted("%s is missing", path), nil
	case err != nil:
		return Status{}, err
	case !bytes.Equal(found, content):
		return Drifted("%s is out of date", path), nil
	}
	return Ready(), nil
}

// Fingerprint identifies a service's configuration for [Services.Ensure].
func Fingerprint(parts ...[]byte) string {
	hash := sha256.New()
	for _, part := range parts {
		_, _ = fmt.Fprintf(hash, "%d:%s", len(part), part) // a hash takes every write
	}
	return hex.EncodeToString(hash.Sum(nil))
}

// Fixed places on a device.
const (
	// ManifestsDir contains a folder per add-on. The folder that has a plugin's
	// name belongs to that plugin.
	ManifestsDir = "/usr/share/keelson/manifests"
	// StateDir is persistent.
	StateDir = "/var/lib/keelson"
	// RunDir is in memory, and root's alone.
	RunDir = "/run/keelson"
)

package catalog

import (
	"context"
	"errors"
	"fmt"
	"os"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/plugins"
	"keelson.dev/keelson/sdk"
)

// maxScratchPath leaves room for the plugins' sockets within the kernel's limit.
const maxScratchPath = 40

// Survey describes a device with plugin processes of its own, which have ended
// when it returns. It changes nothing, and disturbs no running host. The
// options' RunDir is not used.
func Survey(ctx context.Context, root string, cfg *config.Config, options plugins.Options) (*Snapshot, error) {
	scratch, err := MakeScratch()
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(scratch) }() // at most, unused sockets are left in it
	options.RunDir = scratch
	catalog, err := New(root, options)
	if err != nil {
		return nil, err
	}
	defer catalog.Close()
	if _, _, err := catalog.Configure(ctx, cfg, ForAll); err != nil {
		return nil, err
	}
	return catalog.Snapshot(nil), ctx.Err()
}

// MakeScratch makes a folder for plugins' sockets. It tries several places: TMPDIR may be
// too long for a socket, and a device's /tmp read-only.
func MakeScratch() (string, error) {
	var failures error
	for _, parent := range []string{os.TempDir(), "/tmp", sdk.RunDir} {
		if len(parent) > maxScratchPath {
			continue
		}
		dir, err := os.MkdirTemp(parent, "keelson")
		if err == nil {
			return dir, nil
		}
		failures = errors.Join(failures, err)
	}
	return "", fmt.Errorf("no folder for the plugins' sockets; set TMPDIR to a short writable path: %w", failures)
}

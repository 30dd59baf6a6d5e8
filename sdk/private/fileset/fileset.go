// Package fileset writes and checks lists of files that only root may read, and hashes files.
package fileset

import (
	"context"

	"keelson.dev/keelson/sdk"
)

// File is a device path with what it should contain. Only root may read it.
type File struct {
	Path    string
	Content []byte
}

// Write writes those that differ, durably and in order.
func Write(host *sdk.Host, files []File) error {
	for _, f := range files {
		if err := host.WriteFile(f.Path, f.Content, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// Check has drifted if a file differs.
func Check(ctx context.Context, host *sdk.Host, files []File) (sdk.Status, error) {
	for _, f := range files {
		if status, err := host.CheckFile(ctx, f.Path, f.Content); !status.Ready {
			return status, err
		}
	}
	return sdk.Ready(), nil
}

package cli

import (
	"fmt"
	"os"
	"path/filepath"

	"keelson.dev/keelson/sdk/private/durable"
)

// writeSecretFolder makes the whole folder or none of it, and never replaces one.
func writeSecretFolder(dir string, fill func(staged string) error) error {
	if _, err := os.Lstat(dir); err == nil {
		return fmt.Errorf("%s exists, and may hold a cluster's only keys: name a new folder", dir)
	}
	staged, err := os.MkdirTemp(filepath.Dir(filepath.Clean(dir)), ".keys-")
	if err != nil {
		return fmt.Errorf("make %s: %w", dir, err)
	}
	defer func() { _ = os.RemoveAll(staged) }()
	if err := fill(staged); err != nil {
		return err
	}
	return durable.Rename(staged, dir)
}

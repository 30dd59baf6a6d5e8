package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/image/build"
	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/tree"
)

// refuseSiteKeysIn looks at folders of a root that something else has built.
func refuseSiteKeysIn(root string, dirs ...string) error {
	files := tree.Tree{}
	for _, dir := range dirs {
		// A link would lead out of the root.
		info, err := os.Lstat(filepath.Join(root, dir))
		if errors.Is(err, fs.ErrNotExist) || (err == nil && !info.IsDir()) {
			continue
		}
		if err := files.Copy(dir, filepath.Join(root, dir)); err != nil {
			return err
		}
	}
	return build.RefuseSiteKeys(files)
}

func isSquashfs(file string) bool {
	opened, err := os.Open(file)
	if err != nil {
		return false // whatever reads it next says why
	}
	defer func() { _ = opened.Close() }()
	magic := make([]byte, 4)
	_, err = opened.ReadAt(magic, 0)
	return err == nil && string(magic) == "hsqs"
}

// refuseSiteKeysInSquashfs looks where a device reads its config. It passes over a root of another format.
func refuseSiteKeysInSquashfs(ctx context.Context, file string) error {
	file, err := filepath.Abs(file)
	if err != nil || !isSquashfs(file) {
		return err
	}
	scratch, err := os.MkdirTemp("", "keelson-root-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	root, board := filepath.Join(scratch, "root"), path.Dir(config.BoardFile)
	unpack := exec.CommandContext(ctx, "unsquashfs", "-no-xattrs", "-dest", root, file, board, config.DeviceDir)
	if err = run.Quiet(unpack); err == nil {
		err = refuseSiteKeysIn(root, board, config.DeviceDir)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	return nil
}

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
	"keelson.dev/keelson/image/build/rootimage"
	"keelson.dev/keelson/image/internal/run"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/sdk/private/tomlfile"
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

// refuseSiteKeysInImage looks where a device reads its config. It passes over a root that is no squashfs or ext.
func refuseSiteKeysInImage(ctx context.Context, file string) error {
	file, err := filepath.Abs(file)
	if err != nil {
		return err
	}
	search := refuseSiteKeysInExt
	if isSquashfs(file) {
		search = refuseSiteKeysInSquashfs
	}
	if err := search(ctx, file, path.Dir(config.BoardFile), config.DeviceDir); err != nil {
		return fmt.Errorf("%s: %w", file, err)
	}
	return nil
}

func refuseSiteKeysInSquashfs(ctx context.Context, file string, dirs ...string) error {
	scratch, err := os.MkdirTemp("", "keelson-root-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	root := filepath.Join(scratch, "root")
	args := append([]string{"-no-xattrs", "-dest", root, file}, dirs...)
	if err := run.Quiet(exec.CommandContext(ctx, "unsquashfs", args...)); err != nil {
		return err
	}
	return refuseSiteKeysIn(root, dirs...)
}

func refuseSiteKeysInExt(ctx context.Context, file string, dirs ...string) error {
	contents, err := rootimage.ExtFiles(ctx, file, int(tomlfile.MaxSize), dirs...)
	if err != nil {
		return err
	}
	files := tree.Tree{}
	for name, content := range contents {
		files.Text(name, content)
	}
	return build.RefuseSiteKeys(files)
}

// Package releases makes the signed files that devices upgrade to, and the keys that sign them.
package releases

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"keelson.dev/keelson/image/build/output"
	"keelson.dev/keelson/image/build/rootimage"
	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/sdk/private/download/chunks"
	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

// Options says how to pack a root.
type Options struct {
	// Out is the file to write.
	Out string
	// KeyFiles are the private keys to sign with. With none, the release is unsigned.
	KeyFiles []string
	Compress bool
	// DowngradeFrom lists the newer versions that this release may replace.
	DowngradeFrom []string
}

// Packed describes a release that has been written.
type Packed struct {
	Version, SHA256 string
	// Unordered means that nothing tells a device that the release is newer than its own.
	Unordered bool
}

// PackFile checks the root filesystem in a file, and packs it. For copyOfRelease, see [rootimage.Examine].
func PackFile(ctx context.Context, opts Options, file, copyOfRelease string) (Packed, error) {
	root, err := os.Open(file)
	if err != nil {
		return Packed{}, err
	}
	defer func() { _ = root.Close() }()
	release, err := rootimage.Examine(ctx, file, copyOfRelease)
	if err != nil {
		return Packed{}, err
	}
	return Pack(ctx, opts, release, root, file, copyOfRelease)
}

// Pack writes a release, whole or not at all. It refuses to replace a key, or one of the files named in inputs.
func Pack(
	ctx context.Context, opts Options, release upgrade.Release, root io.ReadSeeker, inputs ...string,
) (Packed, error) {
	if output.IsAmong(opts.Out, append(inputs, opts.KeyFiles...)) {
		return Packed{}, fmt.Errorf("%s is an input; give --out another name", opts.Out)
	}
	keys, err := ReadKeys(opts.KeyFiles)
	if err != nil {
		return Packed{}, err
	}
	file, err := output.Create(opts.Out)
	if err != nil {
		return Packed{}, err
	}
	defer file.Discard()
	recipe := artifact.Recipe{
		Release: release, Root: root, Keys: keys,
		Compress: opts.Compress, Scratch: filepath.Dir(opts.Out), DowngradeFrom: opts.DowngradeFrom,
	}
	if !opts.Compress {
		if recipe.Index, err = indexOf(root); err != nil {
			return Packed{}, err
		}
	}
	if err := recipe.Write(file); err != nil {
		return Packed{}, err
	}
	_, err = file.Seek(0, io.SeekStart)
	whole, measuring := artifact.Measure(file)
	if err := errors.Join(err, measuring, ctx.Err()); err != nil {
		return Packed{}, err
	}
	unordered := !release.Numbered() && release.Built.Unix() <= tree.Epoch && len(opts.DowngradeFrom) == 0
	return Packed{Version: release.Version, SHA256: whole.SHA256, Unordered: unordered}, file.Commit(modeOf(root))
}

func indexOf(root io.ReadSeeker) ([]byte, error) {
	if _, err := root.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	index, err := chunks.NewIndex(root)
	return index.Bytes(), err
}

// modeOf keeps a release as private as its root.
func modeOf(root io.Reader) os.FileMode {
	if file, ok := root.(*os.File); ok {
		if info, err := file.Stat(); err != nil || info.Mode()&0o004 == 0 {
			return 0o600
		}
	}
	return 0o644
}

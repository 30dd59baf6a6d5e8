package build

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"keelson.dev/keelson/image/build/board"
	"keelson.dev/keelson/image/build/bootable"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/build/output"
	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/internal/tree"
)

// Fittings are added to a board, as if its own config had them.
type Fittings struct {
	Packages, KernelArgs []string
	// Files returns what to lay under the board's own files. It may also change those, in root.
	Files func(board board.Settings, engine string, root tree.Tree) (tree.Tree, error)
}

// LabRoot is a whole root, ready to be written. Close it.
type LabRoot struct {
	// Digest changes whenever the content does.
	Digest string
	// Disk is the disk for it, with no size for the slots yet.
	Disk output.Disk

	builder *builder
	files   osimage.Flat
}

// RootForLab builds the root that [Image] puts on a disk, from the inputs that [ForLab] takes.
func RootForLab(ctx context.Context, c *cache.Cache, spec osimage.Spec, fittings Fittings) (LabRoot, error) {
	b, err := labBuilder(c, spec)
	if err != nil {
		return LabRoot{}, err
	}
	root, err := b.labRoot(ctx, spec, fittings)
	if err != nil {
		b.close()
	}
	return root, err
}

func (b *builder) labRoot(ctx context.Context, spec osimage.Spec, fittings Fittings) (LabRoot, error) {
	if b.settings.OS.Kernel == board.NoKernel {
		return LabRoot{}, errors.New("a disk needs a kernel; set build.os.kernel to a Debian package")
	}
	own := b.settings
	b.settings.OS.Packages = slices.Concat(own.OS.Packages, fittings.Packages)
	b.settings.OS.KernelArgs = slices.Concat(fittings.KernelArgs, own.OS.KernelArgs)
	if err := b.addBoard(spec.Config, spec.Add); err != nil {
		return LabRoot{}, err
	}
	base, n, err := b.collectForLab(ctx, spec.Checkout, bootable.Extend(b.debianRequest(), b.settings))
	if err != nil {
		return LabRoot{}, err
	}
	files, err := b.rootFiles(base)
	if err != nil {
		return LabRoot{}, err
	}
	fitted, err := fittings.Files(own, b.labEngine(base), files)
	if err != nil {
		return LabRoot{}, err
	}
	root := LabRoot{builder: b, Disk: output.Disk{Board: own.Name, Loader: bootable.Loader(base, own.Arch)}}
	if root.files, err = osimage.Flatten(base, merge(fitted, files)); err != nil {
		return LabRoot{}, err
	}
	if root.files, err = root.files.Without(spec.Remove); err != nil {
		return LabRoot{}, err
	}
	if err := b.tolerate(b.checkRoot(root.files, base, n)); err != nil {
		return LabRoot{}, err
	}
	root.Digest, err = root.files.Digest(ctx, b.cache)
	return root, err
}

// Squashfs writes the root, uncompressed, to a file that lasts until Close.
func (r LabRoot) Squashfs(ctx context.Context) (string, error) {
	file := filepath.Join(r.builder.scratch, "root.squashfs")
	err := r.builder.cache.Step("packing the root", func() error { return output.Squashfs(ctx, file, r.files, output.Uncompressed) })
	if err != nil {
		return "", err
	}
	info, err := os.Stat(file)
	if err == nil && info.Size() > r.Disk.SlotSize {
		err = fmt.Errorf("the root takes %s and a slot has %s; take something out", mebibytes(info.Size()), mebibytes(r.Disk.SlotSize))
	}
	return file, err
}

// Close removes the root's temporary files.
func (r LabRoot) Close() { r.builder.close() }

package build

import (
	"bufio"
	"context"
	"errors"
	"path/filepath"

	"keelson.dev/keelson/image/build/bootable"
	"keelson.dev/keelson/image/build/debian"
	"keelson.dev/keelson/image/build/osimage"
	"keelson.dev/keelson/image/build/output"
	"keelson.dev/keelson/image/internal/tree"
)

// write makes the output. If only the flash is too small, it also returns the report.
func (b *Builder) write(
	ctx context.Context, format Format, packages []debian.Package, out *output.File,
) (Report, error) {
	if format.whole() {
		return b.writeRoot(ctx, format, packages, out)
	}
	err := b.AddRelease(b.Parts.Keelson)
	if err != nil {
		return Report{}, err
	}
	b.warnOfDynamicPrograms()
	files := tree.Merge(b.Parts.InOrder()...)
	if format == Sysext {
		err = b.writeSysext(ctx, files, out)
	} else {
		buffered := bufio.NewWriterSize(out, 1<<20)
		err = errors.Join(files.WriteTar(buffered), buffered.Flush())
	}
	if err != nil {
		return Report{}, err
	}
	return b.measure(format, "", out.Name())
}

func (b *Builder) writeRoot(
	ctx context.Context, format Format, packages []debian.Package, out *output.File,
) (Report, error) {
	base, root, err := b.root(ctx, packages)
	if err != nil {
		return Report{}, err
	}
	squashfs := out.Name()
	if format.bootable() {
		squashfs = filepath.Join(b.Scratch, "root.squashfs")
	}
	loader, err := b.writeSlot(ctx, squashfs, base, root)
	if err != nil {
		return Report{}, err
	}
	report, err := b.measure(format, base, squashfs)
	if err != nil || !format.bootable() {
		return report, err
	}
	disk := output.Disk{Board: b.Settings.Name, Loader: loader, SlotSize: report.Slot}
	if format == Installer {
		disk.Board += "/installer" // so that the stick has none of the IDs of a flashed disk
	}
	if err = disk.Write(ctx, out.File, squashfs); err == nil && format == Installer {
		err = b.writeStick(ctx, disk, report, out)
	}
	if err != nil {
		return Report{}, err
	}
	return report, nil
}

// root installs Debian in the folder base, and lays the parts over it.
func (b *Builder) root(ctx context.Context, packages []debian.Package) (base string, root osimage.Flat, err error) {
	request := bootable.Extend(DebianRequest(b.Settings), b.Settings)
	if base, err = debian.Install(ctx, b.cache, request, packages); err != nil {
		return "", root, err
	}
	if err := errors.Join(b.forgetUnused(base), b.AddRelease(b.Parts.Keelson)); err != nil {
		return "", root, err
	}
	files, err := b.RootFiles(base)
	if err != nil {
		return "", root, err
	}
	if root, err = osimage.Flatten(base, files); err != nil {
		return "", root, err
	}
	return base, root, b.CheckRoot(root, base)
}

// RootFiles returns all that a whole root has over the Debian in base.
func (b *Builder) RootFiles(base string) (tree.Tree, error) {
	hardware, err := bootable.Files(base, b.Settings)
	return tree.Merge(append([]tree.Tree{b.RootFolders(), hardware}, b.Parts.InOrder()...)...), err
}

func (b *Builder) compress(ctx context.Context, out string, files output.Archiver) error {
	return b.cache.Step("compressing the image", func() error {
		return output.Squashfs(ctx, out, files, b.Settings.OS.Compression)
	})
}

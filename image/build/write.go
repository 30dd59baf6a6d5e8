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
func (b *builder) write(ctx context.Context, format Format, c content, out *output.File) (Report, error) {
	if format.whole() {
		return b.writeRoot(ctx, format, c, out)
	}
	err := b.addRelease(b.parts.keelson)
	if err != nil {
		return Report{}, err
	}
	b.warnOfDynamicPrograms()
	files := merge(b.parts.inOrder()...)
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

func (b *builder) writeRoot(ctx context.Context, format Format, c content, out *output.File) (Report, error) {
	base, root, err := b.root(ctx, c)
	if err != nil {
		return Report{}, err
	}
	squashfs := out.Name()
	if format == Disk {
		squashfs = filepath.Join(b.scratch, "root.squashfs")
	}
	if err := b.compress(ctx, squashfs, root); err != nil {
		return Report{}, err
	}
	report, err := b.measure(format, base, squashfs)
	if err != nil || format != Disk {
		return report, err
	}
	disk := output.Disk{Board: b.settings.Name, Loader: bootable.Loader(base, b.settings.Arch), SlotSize: report.Slot}
	if err := disk.Write(ctx, out.File, squashfs); err != nil {
		return Report{}, err
	}
	return report, nil
}

// root installs Debian in the folder base, and lays the parts over it.
func (b *builder) root(ctx context.Context, c content) (base string, root osimage.Flat, err error) {
	if base, err = debian.Install(ctx, b.cache, bootable.Extend(b.debianRequest(), b.settings), c.packages); err != nil {
		return "", root, err
	}
	if err := errors.Join(b.forgetUnused(base), b.addRelease(b.parts.keelson)); err != nil {
		return "", root, err
	}
	files, err := b.rootFiles(base)
	if err != nil {
		return "", root, err
	}
	if root, err = osimage.Flatten(base, files); err != nil {
		return "", root, err
	}
	return base, root, b.checkRoot(root, base, c.needs)
}

// rootFiles returns all that a whole root has over the Debian in base.
func (b *builder) rootFiles(base string) (tree.Tree, error) {
	hardware, err := bootable.Files(base, b.settings)
	return merge(append([]tree.Tree{b.rootFolders(), hardware}, b.parts.inOrder()...)...), err
}

func (b *builder) compress(ctx context.Context, out string, files output.Archiver) error {
	return b.cache.Step("compressing the image", func() error { return output.Squashfs(ctx, out, files, b.settings.OS.Compression) })
}

package osimage

import (
	"archive/tar"
	"context"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/image/internal/cache"
	"keelson.dev/keelson/image/internal/tree"
)

// Flat is a root with files laid over it, which is never put on disk as such.
type Flat struct {
	base  string
	files tree.Tree
	// removed paths are left out, with all that is below them.
	removed []string
}

// Flatten lays files over the root in base. See [Root.Fit].
func Flatten(base string, files tree.Tree) (Flat, error) {
	fitted, err := Root{base}.Fit(files)
	return Flat{base: base, files: fitted}, err
}

// Without returns the root less the named files and folders, which it must have.
func (f Flat) Without(names []string) (Flat, error) {
	rest := Flat{base: f.base, files: maps.Clone(f.files), removed: slices.Clone(f.removed)}
	for _, name := range names {
		dest, err := Root{f.base}.Removable(name, f.files)
		if err != nil {
			return Flat{}, err
		}
		rest.files.Delete(dest)
		rest.removed = append(rest.removed, dest)
	}
	return rest, nil
}

func (f Flat) isRemoved(name string) bool {
	return slices.ContainsFunc(f.removed, func(gone string) bool { return strings.HasPrefix(name+"/", gone+"/") })
}

// Digest identifies the content, if base is a folder of the cache.
func (f Flat) Digest(ctx context.Context, c *cache.Cache) (string, error) {
	digest, err := f.files.Digest(ctx, c)
	return cache.Key("root", append([]string{f.base, digest}, f.removed...)...), err
}

// Has reports whether there is something at a path.
func (f Flat) Has(name string) bool {
	base := Root{f.base}
	name, err := base.resolveParent(name)
	return err == nil && base.has(name, f.files) && !f.isRemoved(name)
}

// WriteTar writes the whole root. It keeps owners and file capabilities, and no times.
func (f Flat) WriteTar(w io.Writer) error {
	archive, added := tar.NewWriter(w), maps.Clone(f.files)
	err := filepath.Walk(f.base, func(file string, info fs.FileInfo, err error) error {
		name := strings.TrimPrefix(file, f.base)
		_, replaced := added[name]
		switch {
		case err != nil || name == "" || f.isRemoved(name) || (replaced && !info.IsDir()):
			return err
		case replaced:
			delete(added, name)
		}
		return archiveFile(archive, name[1:], file, info)
	})
	if err != nil {
		return err
	}
	if err := added.AppendTo(archive); err != nil {
		return err
	}
	return archive.Close()
}

func archiveFile(archive *tar.Writer, name, file string, info fs.FileInfo) error {
	target, _ := os.Readlink(file) // only a link has one
	found, err := tar.FileInfoHeader(info, target)
	if err != nil {
		return err
	}
	stat := info.Sys().(*syscall.Stat_t)
	header := &tar.Header{
		Typeflag: found.Typeflag, Name: name, Linkname: target, Size: found.Size, Mode: found.Mode,
		Uid: int(stat.Uid), Gid: int(stat.Gid), Devmajor: found.Devmajor, Devminor: found.Devminor,
	}
	const capabilities = "security.capability"
	value := make([]byte, 64)
	if size, err := unix.Lgetxattr(file, capabilities, value); err == nil {
		header.PAXRecords = map[string]string{"SCHILY.xattr." + capabilities: string(value[:size])}
	}
	if err := archive.WriteHeader(header); err != nil || !info.Mode().IsRegular() {
		return err
	}
	content, err := os.Open(file)
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	_, err = io.Copy(archive, content)
	return err
}

package osimage

import (
	"archive/tar"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/image/tree"
)

// Flat is a root with files laid over it, which is never put on disk as such.
type Flat struct {
	base  string
	files tree.Tree
}

// Flatten lays files over the root in base, as Stack does.
func Flatten(base string, files tree.Tree) (Flat, error) {
	fitted, err := Image{Layers: []string{base}}.fit(files)
	return Flat{base: base, files: fitted}, err
}

// Has reports whether there is something at a path.
func (f Flat) Has(name string) bool {
	base := Image{Layers: []string{f.base}}
	name, err := base.resolveParent(name)
	_, _, inBase := base.lookup(name)
	_, added := f.files[name]
	return err == nil && (inBase || added)
}

// WriteTar writes the whole root. It keeps owners and file capabilities, and no times.
func (f Flat) WriteTar(w io.Writer) error {
	archive, added := tar.NewWriter(w), maps.Clone(f.files)
	err := filepath.Walk(f.base, func(file string, info fs.FileInfo, err error) error {
		name := strings.TrimPrefix(file, f.base)
		_, replaced := added[name]
		switch {
		case err != nil || name == "" || (replaced && !info.IsDir()):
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

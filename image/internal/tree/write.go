package tree

import (
	"archive/tar"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// WriteDir makes the tree in the new folder dir, as a layer for overlayfs.
func (t Tree) WriteDir(dir string) error {
	whole, err := t.Complete()
	if err != nil {
		return err
	}
	whole.Dir("/")
	for _, name := range whole.Paths() {
		if err := whole[name].create(filepath.Join(dir, name)); err != nil {
			return fmt.Errorf("write %s: %w", name, err)
		}
	}
	return nil
}

func (n Node) create(file string) (err error) {
	switch n.Mode.Type() {
	case fs.ModeSymlink:
		return os.Symlink(n.Text, file)
	case Whiteout:
		return unix.Mknod(file, unix.S_IFCHR, 0)
	case fs.ModeDir:
		err = os.Mkdir(file, 0o700)
	default:
		err = n.createFile(file)
	}
	if err != nil {
		return err
	}
	return os.Chmod(file, n.Mode) // whatever the umask
}

func (n Node) createFile(file string) error {
	content, _, err := n.open()
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	out, err := os.OpenFile(file, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, content)
	return errors.Join(err, out.Close())
}

// WriteTar writes the tree as a tar stream. The same tree gives the same bytes.
func (t Tree) WriteTar(w io.Writer) error {
	whole, err := t.Complete()
	if err != nil {
		return err
	}
	archive := tar.NewWriter(w)
	if err := whole.AppendTo(archive); err != nil {
		return err
	}
	return archive.Close()
}

// AppendTo adds the tree's own nodes to an archive, and no folder that it leaves out.
func (t Tree) AppendTo(archive *tar.Writer) error {
	for _, name := range t.Paths() {
		if err := t[name].archive(archive, strings.TrimPrefix(name, "/")); err != nil {
			return fmt.Errorf("archive %s: %w", name, err)
		}
	}
	return nil
}

func (n Node) archive(w *tar.Writer, name string) error {
	header := &tar.Header{Name: name, Mode: int64(n.Mode.Perm()), ModTime: time.Unix(0, 0)}
	switch n.Mode.Type() {
	case fs.ModeSymlink:
		header.Typeflag, header.Linkname = tar.TypeSymlink, n.Text
	case fs.ModeDir:
		header.Typeflag, header.Name = tar.TypeDir, name+"/"
	case Whiteout:
		header.Typeflag = tar.TypeChar
	default:
		return n.archiveFile(w, header)
	}
	return w.WriteHeader(header)
}

func (n Node) archiveFile(w *tar.Writer, header *tar.Header) error {
	content, size, err := n.open()
	if err != nil {
		return err
	}
	defer func() { _ = content.Close() }()
	header.Typeflag, header.Size = tar.TypeReg, size
	if err := w.WriteHeader(header); err != nil {
		return err
	}
	_, err = io.Copy(w, content)
	return err
}

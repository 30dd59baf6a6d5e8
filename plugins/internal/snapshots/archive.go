package snapshots

import (
	"archive/tar"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"keelson.dev/keelson/plugins/internal/store"
)

// Archive names the files of an engine's snapshot, which is a gzipped tar file.
type Archive []string

func (a Archive) pack(dir string, to io.Writer, level int) error {
	compressed, _ := gzip.NewWriterLevel(to, level) // the level is one of gzip's
	archive := tar.NewWriter(compressed)
	for _, name := range a {
		err := store.WithFile(filepath.Join(dir, name), func(file *os.File) error {
			info, err := file.Stat()
			if err == nil {
				err = archive.WriteHeader(&tar.Header{Name: name, Mode: 0o600, Size: info.Size(), ModTime: info.ModTime()})
			}
			if err != nil {
				return err
			}
			return store.CopyFrom(file)(archive)
		})
		if err != nil {
			return err
		}
	}
	return errors.Join(archive.Close(), compressed.Close())
}

// read hands over each file, and fails unless all are there and gzip's checksum matches.
func (a Archive) read(from io.Reader, take func(name string, content io.Reader) error) error {
	compressed, err := gzip.NewReader(from)
	if err != nil {
		return err
	}
	missing := slices.Clone(a)
	for archive := tar.NewReader(compressed); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		i := slices.Index(missing, header.Name)
		if i < 0 {
			return fmt.Errorf("it contains %q, which no snapshot does", header.Name)
		}
		missing = slices.Delete(missing, i, i+1)
		if err := take(header.Name, archive); err != nil {
			return err
		}
	}
	if len(missing) > 0 {
		return fmt.Errorf("it lacks %s", missing[0])
	}
	return store.CopyFrom(compressed)(io.Discard)
}

// Unpack fills a folder with a snapshot's files.
func (a Archive) Unpack(from io.Reader, dir string) error {
	return a.read(from, func(name string, content io.Reader) error {
		return store.WriteSynced(filepath.Join(dir, name), store.CopyFrom(content))
	})
}

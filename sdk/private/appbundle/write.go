package appbundle

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
)

// Recipe is what a bundle is made of. The same recipe gives the same bytes.
type Recipe struct {
	Manifest Manifest
	Key      ed25519.PrivateKey
	// Open reads one of the manifest's blobs.
	Open func(Blob) (io.ReadCloser, error)
	// Omit has the SHA-256 of each blob that the device has from Base.
	Omit []string
	Base string
}

// Write makes the file. It holds only the folder's files in memory.
func (r Recipe) Write(out io.Writer) error {
	signed, err := r.Manifest.Encode()
	if err != nil {
		return fmt.Errorf("no device would take this bundle: %w", err)
	}
	carried := slices.DeleteFunc(r.Manifest.Blobs(), func(blob Blob) bool { return slices.Contains(r.Omit, blob.SHA256) })
	contents, gzipped, files := Contents{Base: r.Base}, map[Blob][]byte{}, r.Manifest.FileBlobs()
	for _, blob := range carried {
		if slices.Contains(files, blob) {
			if gzipped[blob], err = r.compress(blob); err != nil {
				return err
			}
		}
		contents.Members = append(contents.Members, Member{SHA256: blob.SHA256, Gzipped: int64(len(gzipped[blob]))})
	}
	listed, _ := json.Marshal(contents) // it has only plain fields
	signature := base64.StdEncoding.EncodeToString(ed25519.Sign(r.Key, signed)) + "\n"

	archive := tar.NewWriter(out)
	err = errors.Join(addBytes(archive, manifestName, signed), addBytes(archive, signatureName, []byte(signature)),
		addBytes(archive, contentsName, listed))
	for _, blob := range carried {
		if err != nil {
			return err
		} else if content := gzipped[blob]; content != nil {
			err = addBytes(archive, blobPrefix+blob.SHA256, content)
		} else if err = addHeader(archive, blobPrefix+blob.SHA256, blob.Size); err == nil {
			err = r.copy(archive, blob)
		}
	}
	return errors.Join(err, archive.Close())
}

func (r Recipe) compress(blob Blob) ([]byte, error) {
	var compressed bytes.Buffer
	zipper, _ := gzip.NewWriterLevel(&compressed, gzip.BestCompression) // the level is valid
	err := errors.Join(r.copy(zipper, blob), zipper.Close())
	return compressed.Bytes(), err
}

func (r Recipe) copy(to io.Writer, blob Blob) error {
	content, err := r.Open(blob)
	if err != nil {
		return err
	}
	_, err = io.CopyN(to, content, blob.Size)
	return errors.Join(err, content.Close())
}

// addHeader uses GNU's format, in which a header is one block even for a file of over 8 GiB.
func addHeader(archive *tar.Writer, name string, size int64) error {
	return archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o644, Format: tar.FormatGNU})
}

func addBytes(archive *tar.Writer, name string, content []byte) error {
	if err := addHeader(archive, name, int64(len(content))); err != nil {
		return err
	}
	_, err := archive.Write(content)
	return err
}

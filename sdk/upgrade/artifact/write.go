package artifact

import (
	"archive/tar"
	"bytes"
	"crypto/ed25519"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/klauspost/compress/zstd"

	"keelson.dev/keelson/sdk/upgrade"
)

// Recipe is what a file is made of. The same recipe gives the same bytes.
type Recipe struct {
	// Release goes into the manifest.
	Release upgrade.Release
	// Root is the root filesystem. It is read more than once.
	Root io.ReadSeeker
	// Keys each sign it. There are none for a file whose signature is delivered separately.
	Keys []ed25519.PrivateKey
	// Compress stores the root as zstd, by way of a temporary file in Scratch.
	Compress bool
	// Index is the content of root.caibx, or empty for none. It is left out with Compress.
	Index []byte
	// Scratch is a folder. Empty means the usual one for temporary files.
	Scratch string
	// DowngradeFrom is as in [Manifest].
	DowngradeFrom []string
}

// Write makes the file.
func (r Recipe) Write(out io.Writer) (err error) {
	if len(r.Keys) > MaxSignatures {
		return fmt.Errorf("no device would take this release: it has %d keys, and may have %d", len(r.Keys), MaxSignatures)
	}
	manifest, stored := Manifest{Format: format, Release: r.Release, DowngradeFrom: r.DowngradeFrom}, r.Root
	if steps := manifest.KubernetesSteps; len(steps) > 1 {
		manifest.Kubernetes = steps[1]
	}
	if manifest.Root, err = measureAll(r.Root); err != nil {
		return err
	}
	if manifest.Stored = manifest.Root; r.Compress {
		scratch, err := os.CreateTemp(r.Scratch, ".root-")
		if err != nil {
			return err
		}
		defer func() { _ = scratch.Close() }()
		if err := errors.Join(os.Remove(scratch.Name()), compress(scratch, r.Root)); err != nil {
			return err
		}
		if manifest.Stored, err = measureAll(scratch); err != nil {
			return err
		}
		manifest.Compression, stored = compressionZstd, scratch
	} else if len(r.Index) > 0 {
		if manifest.Stored, manifest.Index, err = r.measureWithIndex(manifest.Root.Size); err != nil {
			return err
		}
	}
	if err := manifest.validate(); err != nil {
		return fmt.Errorf("no device would take this release: %w", err)
	}
	return r.archive(out, manifest, stored)
}

// measureAll leaves the content ready to be read again.
func measureAll(content io.ReadSeeker) (Blob, error) {
	_, before := content.Seek(0, io.SeekStart)
	blob, err := Measure(content)
	_, after := content.Seek(0, io.SeekStart)
	return blob, errors.Join(before, err, after)
}

// measureWithIndex identifies the part of the archive from the start of the root to the end of the index.
func (r Recipe) measureWithIndex(rootSize int64) (stored, index Blob, err error) {
	after := bytes.NewBuffer(make([]byte, padding(rootSize)))
	if err := addMember(tar.NewWriter(after), indexName, int64(len(r.Index)), bytes.NewReader(r.Index)); err != nil {
		return stored, index, err
	}
	index, indexErr := Measure(bytes.NewReader(after.Bytes()))
	stored, storedErr := Measure(io.MultiReader(r.Root, after))
	_, err = r.Root.Seek(0, io.SeekStart)
	return stored, index, errors.Join(indexErr, storedErr, err)
}

func compress(out io.Writer, root io.Reader) error {
	encoder, err := zstd.NewWriter(out)
	if err != nil {
		return err
	}
	_, err = io.Copy(encoder, root)
	return errors.Join(err, encoder.Close())
}

func (r Recipe) archive(out io.Writer, manifest Manifest, stored io.Reader) error {
	text, err := json.MarshalIndent(manifest, "", "  ")
	if err != nil {
		return err
	}
	var signature []byte
	if len(r.Keys) > 0 {
		signature = []byte(sign(r.Keys, text) + "\n")
	}
	archive := tar.NewWriter(out)
	err = errors.Join(
		addMember(archive, manifestName, int64(len(text)), bytes.NewReader(text)),
		addMember(archive, signatureName, int64(len(signature)), bytes.NewReader(signature)),
	)
	if err == nil {
		err = addMember(archive, rootName, manifest.Stored.Size-manifest.Index.Size, stored)
	}
	if err == nil && manifest.Index.Size > 0 {
		err = addMember(archive, indexName, int64(len(r.Index)), bytes.NewReader(r.Index))
	}
	if err != nil {
		return err
	}
	return archive.Close()
}

func addMember(archive *tar.Writer, name string, size int64, content io.Reader) error {
	if err := archive.WriteHeader(&tar.Header{Name: name, Size: size, Mode: 0o644}); err != nil {
		return err
	}
	_, err := io.Copy(archive, content)
	return err
}

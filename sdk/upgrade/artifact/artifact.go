// Package artifact reads and writes the file that carries a release to a
// device. It is a tar archive of three or four members:
//
//	manifest.json   a [Manifest], which has the root's checksum
//	manifest.sig    an Ed25519 signature of those bytes, in base64
//	root            what goes into a slot, raw or zstd
//	root.caibx      for a raw root, a list of its chunks, so that a device can fetch only some
//
// So a device can refuse a release after its first few kilobytes.
package artifact

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"keelson.dev/keelson/sdk/upgrade"
)

const (
	// format also keeps a signature that was made for something else from being accepted.
	format = "keelson-release/1"

	manifestName  = "manifest.json"
	signatureName = "manifest.sig"
	rootName      = "root"
	indexName     = "root.caibx"

	compressionZstd = "zstd"

	// blockSize is tar's. An archive ends with two blocks of zeros.
	blockSize = 512
	// maxWindow bounds the memory that a device needs to decompress.
	maxWindow = 32 << 20
)

// Manifest is all that the signature covers.
type Manifest struct {
	// Format is "keelson-release/1".
	Format string `json:"format"`
	// Release has as Kubernetes the first version that it upgrades a node to,
	// which is what a device that knows nothing of steps has to check.
	upgrade.Release
	// Root identifies the root filesystem as it is written to a slot.
	Root Blob `json:"root"`
	// Stored identifies the root as it is in the file, which may be compressed, together with Index.
	Stored Blob `json:"stored"`
	// Index identifies the end of Stored that follows a raw root, if there is one: root.caibx, after tar's padding
	// and header. A device that knows nothing of it checks it as a part of Stored, and writes only Root to the slot.
	Index Blob `json:"index,omitzero"`
	// Compression is "zstd", or empty for none.
	Compression string `json:"compression,omitempty"`
	// DowngradeFrom lists versions that it may replace although it is older. It
	// names them, so that the file is of no use against a later release.
	DowngradeFrom []string `json:"downgradeFrom,omitempty"`
}

// Blob identifies some bytes.
type Blob struct {
	// Size is in bytes.
	Size int64 `json:"size"`
	// SHA256 is in lower-case hex.
	SHA256 string `json:"sha256"`
}

// The version is shown before the signature has been checked.
var validVersion = regexp.MustCompile(`^[\w][\w.+~:-]{0,62}$`)

func (m Manifest) validate() error {
	const largest = 1 << 50
	switch {
	case m.Format != format:
		return fmt.Errorf("its format is %.40q, and this Keelson reads %s", m.Format, format)
	case !validVersion.MatchString(m.Version):
		return fmt.Errorf("its version %.80q is not up to 63 letters, digits and any of . _ + ~ : -", m.Version)
	case m.Board == "" || m.Arch == "":
		return errors.New("it names no board or no architecture")
	case m.Compression != "" && m.Compression != compressionZstd:
		return fmt.Errorf("its compression %.40q is unknown", m.Compression)
	case min(m.Root.Size, m.Stored.Size) <= 0 || max(m.Root.Size, m.Stored.Size) > largest:
		return fmt.Errorf("its root has %d bytes", m.Root.Size)
	case m.Index != Blob{} && !m.indexFits():
		return fmt.Errorf("its index, of %d bytes, is not what follows its root", m.Index.Size)
	}
	for _, version := range m.DowngradeFrom {
		if !validVersion.MatchString(version) {
			return fmt.Errorf("it is to replace %.80q, which is no version", version)
		}
	}
	return nil
}

var validDigest = regexp.MustCompile(`^[0-9a-f]{64}$`)

func (m Manifest) indexFits() bool {
	return m.Compression == "" && m.Index.Size > 0 && m.Index.Size == m.Stored.Size-m.Root.Size &&
		validDigest.MatchString(m.Index.SHA256)
}

// IndexFile returns the content of root.caibx, given the bytes that Index identifies.
func (m Manifest) IndexFile(index []byte) ([]byte, error) {
	archive := tar.NewReader(bytes.NewReader(index[min(padding(m.Root.Size), len(index)):]))
	if err := nextMember(archive, indexName); err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(archive, m.Index.Size))
}

// padding is how many zeros tar puts after a member.
func padding(size int64) int { return int(-size & (blockSize - 1)) }

// CheckOrder refuses a downgrade from the running release, unless DowngradeFrom allows it.
func (m Manifest) CheckOrder(running upgrade.Release) error {
	order, known := m.Compare(running)
	if (known && order >= 0) || slices.Contains(m.DowngradeFrom, running.Version) {
		return nil
	}
	fault := fmt.Sprintf("release %s is older than the running %s; to go back,", m.Version, running.Version)
	if !known {
		fault = fmt.Sprintf("release %s may be older than the running %s, since neither their versions nor their "+
			"build times have an order; build it with a later SOURCE_DATE_EPOCH, or", m.Version, running.Version)
	}
	return fmt.Errorf("%s sign it with `keelson-image release --downgrade-from %s`, "+
		"or run `keelson upgrade --allow-downgrade` on the device", fault, running.Version)
}

// Measure reads to the end, and identifies what it read.
func Measure(r io.Reader) (Blob, error) {
	hash := sha256.New()
	size, err := io.Copy(hash, r)
	return Blob{Size: size, SHA256: hex.EncodeToString(hash.Sum(nil))}, err
}

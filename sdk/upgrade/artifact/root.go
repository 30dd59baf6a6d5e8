package artifact

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
)

// Measure reads to the end, and identifies what it read.
func Measure(r io.Reader) (Blob, error) {
	hash := sha256.New()
	size, err := io.Copy(hash, r)
	return Blob{Size: size, SHA256: hex.EncodeToString(hash.Sum(nil))}, err
}

// Stored returns the root as it stands in the file.
func (h Head) Stored(file io.ReaderAt) io.Reader {
	return io.NewSectionReader(file, int64(len(h.Bytes)), h.Manifest.Stored.Size)
}

// Unpack writes the root, and never more bytes than the manifest allows. It
// checks no checksum: do that on what has arrived.
func (h Head) Unpack(slot io.Writer, file io.ReaderAt) error {
	root := h.Stored(file)
	if h.Manifest.Compression == Zstd {
		decoder, err := zstd.NewReader(root, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxWindow))
		if err != nil {
			return err
		}
		defer decoder.Close()
		root = decoder
	}
	if done, err := io.CopyN(slot, root, h.Manifest.Root.Size); err != nil {
		return fmt.Errorf("after %d of %d bytes: %w", done, h.Manifest.Root.Size, err)
	}
	return nil
}

package archive

import (
	"bufio"
	"bytes"
	"io"

	"github.com/containerd/containerd/v2/pkg/archive/compression"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

const (
	// headSize covers every magic number.
	headSize   = 10
	bufferSize = 256 << 10
	// windowLimit is the most that the zstd command itself decodes unasked.
	windowLimit = 128 << 20
)

// formatOf returns Gzip, Zstd or, for anything else, Tar.
func formatOf(head []byte) Format {
	switch compression.DetectCompression(head) {
	case compression.Gzip:
		return Gzip
	case compression.Zstd:
		return Zstd
	default:
		return Tar
	}
}

func unsupportedCompression(head []byte) string {
	for name, magic := range map[string]string{"xz": "\xfd7zXZ\x00", "bzip2": "BZh", "lz4": "\x04\x22\x4d\x18"} {
		if bytes.HasPrefix(head, []byte(magic)) {
			return name
		}
	}
	return ""
}

// decompress is not [compression.DecompressStream], which does not limit zstd's
// window, and so its memory, and runs whatever unpigz it finds on the PATH.
func decompress(source io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(source, bufferSize)
	head, _ := buffered.Peek(headSize) // the decoder meets the same error
	if formatOf(head) == Gzip {
		return gzip.NewReader(buffered)
	}
	decoder, err := zstd.NewReader(buffered, zstd.WithDecoderMaxWindow(windowLimit))
	if err != nil {
		return nil, err
	}
	return decoder.IOReadCloser(), nil
}

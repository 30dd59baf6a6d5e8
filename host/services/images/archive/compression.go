package archive

import (
	"bufio"
	"bytes"
	"io"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

const (
	// headSize covers every magic number below.
	headSize   = 10
	bufferSize = 256 << 10
	// windowLimit is the most that the zstd command itself decodes unasked.
	windowLimit = 128 << 20
)

// compression returns Gzip, Zstd or, for anything else, Tar.
func compression(head []byte) Format {
	// Parallel zstd writers start with a frame that decoders skip.
	skippable := len(head) >= 4 && head[0]&0xf0 == 0x50 && string(head[1:4]) == "\x2a\x4d\x18"
	switch {
	case bytes.HasPrefix(head, []byte("\x1f\x8b")):
		return Gzip
	case bytes.HasPrefix(head, []byte("\x28\xb5\x2f\xfd")), skippable:
		return Zstd
	}
	return Tar
}

func unsupportedCompression(head []byte) string {
	for name, magic := range map[string]string{"xz": "\xfd7zXZ\x00", "bzip2": "BZh", "lz4": "\x04\x22\x4d\x18"} {
		if bytes.HasPrefix(head, []byte(magic)) {
			return name
		}
	}
	return ""
}

func decompress(source io.Reader) (io.ReadCloser, error) {
	buffered := bufio.NewReaderSize(source, bufferSize)
	head, _ := buffered.Peek(headSize) // the decoder meets the same error
	if compression(head) == Gzip {
		return gzip.NewReader(buffered)
	}
	decoder, err := zstd.NewReader(buffered, zstd.WithDecoderMaxWindow(windowLimit))
	if err != nil {
		return nil, err
	}
	return decoder.IOReadCloser(), nil
}

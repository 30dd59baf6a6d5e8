package artifact

import (
	"archive/tar"
	"bytes"
	"crypto/ed25519"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
)

const (
	// MaxHead is the most bytes that may come before the root.
	MaxHead = 1 << 20
	// MaxSignatures bounds the work that a file can cause before it is trusted.
	MaxSignatures = 16
)

// Head is what comes before the root. Trust nothing in it until [Head.Verify] agrees.
type Head struct {
	// Manifest describes the release.
	Manifest Manifest
	// Signature is the base64 of one or more, end to end. It is empty in a file that is not signed.
	Signature string
	// Bytes are the file's own, up to where the root begins.
	Bytes []byte

	signed []byte
}

// ParseHead reads the start of a file: all of it, or [MaxHead] bytes.
func ParseHead(start []byte) (Head, error) {
	head, err := parseHead(start)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = fmt.Errorf("it has no whole manifest in its first %d bytes", len(start))
	}
	if err != nil {
		return Head{}, fmt.Errorf("this is not a release that `keelson-image release` made: %w", err)
	}
	return head, nil
}

func parseHead(start []byte) (head Head, err error) {
	rest := bytes.NewReader(start)
	archive := tar.NewReader(rest)
	if head.signed, err = readMember(archive, manifestName); err != nil {
		return head, err
	}
	signature, err := readMember(archive, signatureName)
	if err != nil {
		return head, err
	}
	if err := nextMember(archive, rootName); err != nil {
		return head, err
	}
	head.Signature, head.Bytes = strings.TrimSpace(string(signature)), start[:len(start)-rest.Len()]
	if err := json.Unmarshal(head.signed, &head.Manifest); err != nil {
		return head, fmt.Errorf("read its manifest: %w", err)
	}
	return head, head.Manifest.validate()
}

func nextMember(archive *tar.Reader, name string) error {
	header, err := archive.Next()
	if err == nil && header.Name != name {
		return fmt.Errorf("it has %.80q where %s belongs", header.Name, name)
	}
	return err
}

func readMember(archive *tar.Reader, name string) ([]byte, error) {
	if err := nextMember(archive, name); err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(archive, MaxHead)) // a sparse member is larger than it looks
}

// FileSize returns the size that the whole file must have.
func (h Head) FileSize() int64 {
	blocks := (h.Manifest.Stored.Size + blockSize - 1) / blockSize
	return int64(len(h.Bytes)) + (blocks+2)*blockSize
}

// Sign returns a Signature of the manifest by each of the keys.
func (h Head) Sign(keys ...ed25519.PrivateKey) string { return sign(keys, h.signed) }

func sign(keys []ed25519.PrivateKey, manifest []byte) string {
	var signatures []byte
	for _, key := range keys {
		signatures = append(signatures, ed25519.Sign(key, manifest)...)
	}
	return base64.StdEncoding.EncodeToString(signatures)
}

// Verify checks that one of the keys has made one of the signatures.
func (h Head) Verify(keys []ed25519.PublicKey) error {
	if h.Signature == "" {
		return errors.New("the release is not signed; give the signature that `keelson-image sign` prints")
	}
	signatures, err := base64.StdEncoding.DecodeString(h.Signature)
	if err == nil && len(signatures) <= MaxSignatures*ed25519.SignatureSize {
		for signature := range slices.Chunk(signatures, ed25519.SignatureSize) {
			signedBy := func(key ed25519.PublicKey) bool { return ed25519.Verify(key, h.signed, signature) }
			if slices.ContainsFunc(keys, signedBy) {
				return nil
			}
		}
	}
	return errors.New("the release's signature is by none of the keys in the running image, or its manifest was changed")
}

// Stored returns the root as it is stored in the file, and what the manifest's Index identifies.
func (h Head) Stored(file io.ReaderAt) io.Reader {
	return io.NewSectionReader(file, int64(len(h.Bytes)), h.Manifest.Stored.Size)
}

// Unpack writes the root, and never more bytes than the manifest allows. It
// checks no checksum: do that on what has arrived.
func (h Head) Unpack(slot io.Writer, file io.ReaderAt) error {
	root := h.Stored(file)
	if h.Manifest.Compression == compressionZstd {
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

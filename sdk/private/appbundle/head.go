package appbundle

import (
	"archive/tar"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

const (
	manifestName  = "app.json"
	signatureName = "app.sig"
	contentsName  = "contents.json"
	blobPrefix    = "blobs/"

	// blockSize is tar's. An archive ends with two blocks of zeros.
	blockSize = 512
)

// ErrNotBundle means that a file does not start as a bundle does.
var ErrNotBundle = errors.New("this is not a bundle that `keelson-image app` made")

// Contents lists the blobs that a file carries. It is not signed: a wrong one only leads to a wrong checksum.
type Contents struct {
	// Base names what has the others, for messages.
	Base    string   `json:"base,omitempty"`
	Members []Member `json:"members"`
}

// Member is a blob in the file.
type Member struct {
	SHA256 string `json:"sha256"`
	// Gzipped is the size of a blob that is stored compressed, as the folder's files are.
	Gzipped int64 `json:"gzipped,omitempty"`
}

// Extent is where a file has a blob.
type Extent struct {
	Offset, Size int64
	Gzipped      bool
}

// Head is what comes before the blobs. Trust nothing in it until [Keys.Verify] agrees.
type Head struct {
	Manifest Manifest
	// Signed is the manifest as the file has it.
	Signed []byte
	// Base is as in [Contents].
	Base string
	// Extents has the blobs that the file carries.
	Extents map[Blob]Extent
	// FileSize is the size that the whole file must have.
	FileSize int64

	signature []byte
}

// ReadHead reads a file as far as its first blob. An error of the reader's is wrapped.
func ReadHead(file io.Reader) (head Head, err error) {
	limited := &io.LimitedReader{R: file, N: 3 * MaxManifest}
	archive := tar.NewReader(limited)
	if head.Signed, err = readMember(archive, manifestName); err != nil {
		return head, err
	}
	signature, err := readMember(archive, signatureName)
	if err != nil {
		return head, err
	}
	listed, err := readMember(archive, contentsName)
	if err != nil {
		return head, err
	}
	head.signature, _ = base64.StdEncoding.DecodeString(strings.TrimSpace(string(signature))) // or no key has made it
	if head.Manifest, err = ParseManifest(head.Signed); err == nil {
		err = head.locate(listed, padded(3*MaxManifest-limited.N))
	}
	if err != nil {
		return head, fmt.Errorf("%w: %w", ErrNotBundle, err)
	}
	return head, nil
}

func readMember(archive *tar.Reader, name string) (content []byte, _ error) {
	header, err := archive.Next()
	switch {
	case err != nil:
	case header.Name != name:
		return nil, fmt.Errorf("%w: it has %.80q where %s belongs", ErrNotBundle, header.Name, name)
	case header.Size > MaxManifest:
		return nil, fmt.Errorf("%w: its %s is over the limit of %d MiB", ErrNotBundle, name, MaxManifest>>20)
	default:
		content, err = io.ReadAll(archive)
	}
	switch {
	case errors.Is(err, tar.ErrHeader):
		return nil, ErrNotBundle
	case err == io.EOF, err == io.ErrUnexpectedEOF: //nolint:errorlint // wrapped, they are a broken download's
		return nil, fmt.Errorf("%w, or it is cut off: it ends before its %s does", ErrNotBundle, name)
	}
	return content, err
}

// locate works out where each blob is, since each has a header of one block.
func (h *Head) locate(listed []byte, offset int64) error {
	var contents Contents
	if err := json.Unmarshal(listed, &contents); err != nil {
		return fmt.Errorf("read its %s: %w", contentsName, err)
	}
	h.Base, h.Extents = strings.Map(printable, fmt.Sprintf("%.100s", contents.Base)), map[Blob]Extent{}
	blobs, files := map[string]Blob{}, h.Manifest.FileBlobs()
	for _, blob := range h.Manifest.Blobs() {
		blobs[blob.SHA256] = blob
	}
	for _, member := range contents.Members {
		blob, listed := blobs[member.SHA256]
		extent := Extent{Offset: offset + blockSize, Size: blob.Size, Gzipped: member.Gzipped != 0}
		if extent.Gzipped {
			extent.Size = member.Gzipped
		}
		if !listed || extent.Size < 0 || extent.Size > maxBlob || (extent.Gzipped && !slices.Contains(files, blob)) {
			return fmt.Errorf("its %s does not match its manifest", contentsName)
		}
		h.Extents[blob], offset = extent, extent.Offset+padded(extent.Size)
	}
	h.FileSize = offset + 2*blockSize
	return nil
}

func printable(letter rune) rune {
	if letter < ' ' || letter > '~' {
		return '?'
	}
	return letter
}

func padded(size int64) int64 { return (size + blockSize - 1) / blockSize * blockSize }

// Package appbundle reads and writes the file that carries one version of an app to a device, and says what the key
// that signed it may do there. The file is a tar archive:
//
//	app.json        a [Manifest], which has the checksum of everything else
//	app.sig         an Ed25519 signature of those bytes, in base64
//	contents.json   the [Contents]: which of the manifest's blobs follow
//	blobs/SHA256    each of those, in that order
//
// The manifest is the same whichever blobs are left out, so its checksum identifies the version.
package appbundle

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"

	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

// format also keeps a signature that was made for something else from being accepted.
const format = "keelson-app/1"

const (
	// MaxManifest limits a manifest as JSON.
	MaxManifest = 4 << 20
	// maxBlob keeps sums of sizes from overflowing.
	maxBlob = 1 << 42
)

// Blob identifies a file of the app's folder, or a layer or a document of a container image.
type Blob = artifact.Blob

// Manifest describes one version of an app.
type Manifest struct {
	Format string `json:"format"`
	// Name is that of the add-on.
	Name string `json:"name"`
	// Version may be empty for an add-on of the OS image, which has no Board either.
	Version string `json:"version,omitempty"`
	Board   string `json:"board,omitempty"`
	Arch    string `json:"arch"`
	// Files are those of the add-on's folder, by their paths in it.
	Files  map[string]Blob `json:"files"`
	Images []Image         `json:"images,omitempty"`
}

var (
	validName    = regexp.MustCompile(`^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$`)
	validVersion = regexp.MustCompile(`^v?\d[\w.+~:-]{0,62}$`)
	validSHA256  = regexp.MustCompile(`^[0-9a-f]{64}$`)
)

// CheckVersion refuses a version that has no number to be ordered by.
func CheckVersion(version string) error {
	if !validVersion.MatchString(version) {
		return fmt.Errorf(`%.80q is not a version; start it with a number, as in "1.2" or "v2.0-rc1"`, version)
	}
	return nil
}

// Identify returns the blob that has this content.
func Identify(content []byte) Blob {
	sum := sha256.Sum256(content)
	return Blob{Size: int64(len(content)), SHA256: hex.EncodeToString(sum[:])}
}

// Encode returns the bytes that are signed. The same manifest gives the same bytes.
func (m Manifest) Encode() ([]byte, error) {
	m.Format = format
	text, err := json.Marshal(m)
	if err == nil && len(text) > MaxManifest {
		err = fmt.Errorf("its list of files and layers is over the limit of %d MiB", MaxManifest>>20)
	}
	return text, errors.Join(err, m.validate())
}

// ParseManifest returns a manifest whose names and checksums are safe to use in paths.
func ParseManifest(text []byte) (m Manifest, _ error) {
	if err := json.Unmarshal(text, &m); err != nil {
		return m, fmt.Errorf("read its manifest: %w", err)
	}
	return m, m.validate()
}

func (m Manifest) validate() error {
	switch {
	case m.Format != format:
		return fmt.Errorf("its format is %.40q, and this Keelson reads %s", m.Format, format)
	case !validName.MatchString(m.Name):
		return fmt.Errorf("%.80q cannot name an app: use lower-case letters, digits and dashes", m.Name)
	case m.Version != "" && CheckVersion(m.Version) != nil:
		return CheckVersion(m.Version)
	}
	for _, image := range m.Images {
		if len(image.Blobs) == 0 || !validImageName.MatchString(image.Name) || image.Unpacked < 0 || image.Unpacked > maxBlob {
			return fmt.Errorf("its entry for the image %.200q is malformed", image.Name)
		}
	}
	sizes := map[string]int64{}
	for _, blob := range slices.Concat(m.FileBlobs(), m.ImageBlobs()) {
		size, seen := sizes[blob.SHA256]
		if !validSHA256.MatchString(blob.SHA256) || blob.Size < 0 || blob.Size > maxBlob || (seen && size != blob.Size) {
			return fmt.Errorf("its entry for the blob %.80q is malformed", blob.SHA256)
		}
		sizes[blob.SHA256] = blob.Size
	}
	return m.validateFiles()
}

func (m Manifest) validateFiles() error {
	var size int64
	for name, blob := range m.Files {
		if !fs.ValidPath(name) || name == "." {
			return fmt.Errorf("its file %.200q is not inside the add-on's folder", name)
		}
		for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
			if _, isFile := m.Files[dir]; isFile {
				return fmt.Errorf("it has %.200q as a file and as a folder", dir)
			}
		}
		size += blob.Size
	}
	// The manifests' own limit, and as much again for notes.
	if limit := 2 * manifest.MaxFolderSize; size > int64(limit) {
		return fmt.Errorf("its folder is larger than the limit of %s", limit)
	}
	return nil
}

// FileBlobs lists the folder's blobs, once each.
func (m Manifest) FileBlobs() (blobs []Blob) {
	for _, name := range slices.Sorted(maps.Keys(m.Files)) {
		blobs = append(blobs, m.Files[name])
	}
	return distinct(blobs)
}

// ImageBlobs lists the container images' blobs, once each.
func (m Manifest) ImageBlobs() (blobs []Blob) {
	for _, image := range m.Images {
		blobs = append(blobs, image.Blobs...)
	}
	return distinct(blobs)
}

// Blobs lists all, once each, the folder's first.
func (m Manifest) Blobs() []Blob { return distinct(slices.Concat(m.FileBlobs(), m.ImageBlobs())) }

func distinct(blobs []Blob) []Blob {
	seen := map[Blob]bool{}
	return slices.DeleteFunc(blobs, func(blob Blob) bool {
		repeated := seen[blob]
		seen[blob] = true
		return repeated
	})
}

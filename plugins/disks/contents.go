package disks

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/internal/luks"
	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/blank"
	"keelson.dev/keelson/sdk/private/settings"
)

const (
	// smallest leaves room for a filesystem between the two ends.
	smallest  = 32 * settings.MiB
	blockSize = 4096
)

// signature is a filesystem, a partition table or the like, as wipefs reports it.
type signature struct {
	Type  string `json:"type"`
	UUID  string `json:"uuid"`
	Label string `json:"label"`
}

func (s signature) fingerprint() string { return sdk.Fingerprint([]byte(s.Type), []byte(s.UUID))[:8] }

// contents is what is on a disk.
type contents struct {
	signatures []signature
	// stray is true of data that has no signature, as that of a disk with plain encryption has none.
	stray bool
	// digest tells these contents from others. It stays the same while a filesystem is in use.
	digest string
	// note is zero unless Keelson has begun to format the disk.
	note note
	// destroyed is true of an encrypted disk whose keys a factory reset has erased.
	destroyed bool
}

// readContents opens the disk only for reading.
func readContents(ctx context.Context, host *sdk.Host, d device) (c contents, _ error) {
	file := host.Path(d.path())
	output, err := host.Programs.Query(ctx, sdk.Program{Name: "wipefs", Args: []string{"--no-act", "--json", file}})
	if err != nil {
		return c, err
	}
	var listed struct {
		Signatures []signature `json:"signatures"`
	}
	if len(bytes.TrimSpace(output)) > 0 {
		if err := json.Unmarshal(output, &listed); err != nil {
			return c, fmt.Errorf("read the output of wipefs: %w", err)
		}
	}
	hash := sha256.New()
	for _, found := range listed.Signatures {
		if !slices.Contains(c.signatures, found) {
			c.signatures = append(c.signatures, found)
			hash.Write([]byte(found.fingerprint()))
		}
	}
	if c.isEncrypted() && c.signatures[0].isKeelsons() {
		header, _ := luks.At(host, d.Name).Header(ctx) // a power cut may have torn it; unlocking reports other damage
		c.destroyed = header.IsDestroyed()
	}
	err = store.WithFile(file, func(disk *os.File) (err error) {
		if c.note, err = readNote(disk, d.Size); err != nil || slices.ContainsFunc(c.signatures, signature.isUnique) {
			return err
		}
		return blank.Sample(disk, d.Size, func(data []byte) {
			hash.Write(data)
			c.stray = c.stray || !blank.IsErased(data)
		})
	})
	c.digest = string(hash.Sum(nil))
	return c, err
}

func (s signature) isUnique() bool { return s.UUID != "" }

func (s signature) isKeelsons() bool { return strings.HasPrefix(s.Label, labelPrefix) }

func (c contents) isBlank() bool { return c.destroyed || (len(c.signatures) == 0 && !c.stray) }

// uuid is that of the disk's filesystem, or of its LUKS volume, if that is all that is on it.
func (c contents) uuid() string {
	if len(c.signatures) == 1 && !c.destroyed && (c.signatures[0].Type == "ext4" || c.isEncrypted()) {
		return c.signatures[0].UUID
	}
	return ""
}

// isUnfinished says whether a format for this name was cut off. It is false once anyone else has put a signature there.
func (c contents) isUnfinished(disk string) bool {
	return madeFor(c.note.UUID, disk) && !slices.ContainsFunc(c.signatures, func(s signature) bool {
		return s.UUID != c.note.UUID && !slices.Contains(c.note.Erases, s.fingerprint())
	})
}

// String follows "has".
func (c contents) String() string {
	var found []string
	for _, s := range c.signatures {
		if s.Label != "" {
			s.Type += fmt.Sprintf(" %q", s.Label)
		}
		found = append(found, s.Type)
	}
	switch {
	case len(found) > 0:
		return strings.Join(found, " and ")
	case c.stray:
		return "data of an unknown kind"
	}
	return "nothing"
}

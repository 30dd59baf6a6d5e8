package build

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/CycloneDX/cyclonedx-go"

	"keelson.dev/keelson/image/internal/tree"
	"keelson.dev/keelson/sdk/upgrade"
)

// sbomFile lists what went into an image.
const sbomFile = "/usr/share/keelson/sbom.cdx.json"

// AddRelease adds release.json and the SBOM to files. Call it once every input is known.
func (b *Builder) AddRelease(files tree.Tree) error {
	s := b.Settings
	release := upgrade.Release{
		Board: s.Name, Version: s.Version, Arch: s.Arch, Init: s.Init, Keelson: b.keelsonVersion, Kubernetes: b.kubernetes(),
		KubernetesSteps: b.upgradePath, Images: b.needed, Blobs: b.imageBlobs(),
	}
	if s.Programs.Dir != "" && s.Kubernetes == "" {
		release.Kubernetes = "" // whatever the folder contains
	}
	var err error
	if release.Built, err = buildTime(); err != nil {
		return err
	}
	text, err := json.MarshalIndent(release, "", "  ")
	if err != nil {
		return err
	}
	var sbom strings.Builder
	encoder := cyclonedx.NewBOMEncoder(&sbom, cyclonedx.BOMFileFormatJSON).SetPretty(true).SetEscapeHTML(false)
	err = encoder.EncodeVersion(b.sbom(), cyclonedx.SpecVersion1_6)
	files.Text(upgrade.ReleaseFile, string(text)+"\n")
	files.Text(sbomFile, sbom.String())
	return err
}

// buildTime is never the time of day, which would make each build differ.
func buildTime() (time.Time, error) {
	text := cmp.Or(os.Getenv("SOURCE_DATE_EPOCH"), strconv.Itoa(tree.Epoch))
	seconds, err := strconv.ParseInt(text, 10, 64)
	if err != nil || seconds < 0 || seconds > time.Now().Unix() {
		return time.Time{}, fmt.Errorf("SOURCE_DATE_EPOCH is %q; set it to a time that has passed, in seconds since 1970",
			text)
	}
	return time.Unix(seconds, 0).UTC(), nil
}

func (b *Builder) kubernetes() string { return ProgramOptions(b.Settings).Version() }

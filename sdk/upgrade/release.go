package upgrade

import (
	"encoding/json"
	"fmt"
	"os"
	"time"
)

// Fixed places in an OS image.
const (
	// ReleaseFile contains the [Release], as JSON.
	ReleaseFile = "/usr/share/keelson/release.json"
	// KeysDir contains, as NAME.pub, the keys that may sign the next release.
	KeysDir = "/usr/share/keelson/keys"
)

// Release is what an OS image says about itself.
type Release struct {
	// Board is the board's build.name. A device accepts only releases of its own board.
	Board string `json:"board"`
	// Version is the board's build.version.
	Version string `json:"version"`
	// Arch is the CPU architecture, as Go names it.
	Arch string `json:"arch"`
	// Init names the init system.
	Init string `json:"init"`
	// Keelson is the version of Keelson in the image.
	Keelson string `json:"keelson"`
	// Kubernetes is the version of Kubernetes in the image, if it has any.
	Kubernetes string `json:"kubernetes,omitempty"`
	// KubernetesSteps has a version of each minor that the image can take a node
	// from, and last its own. Most images have none.
	KubernetesSteps []string `json:"kubernetesSteps,omitempty"`
	// Built is when the image was built. The device's clock is never set earlier,
	// and it orders releases whose versions have no order.
	Built time.Time `json:"built"`
	// Images names the container images that it carries.
	Images []string `json:"images,omitempty"`
	// Blobs has the SHA-256 of each of their layers and documents, which an app's bundle can then leave out.
	Blobs []string `json:"blobs,omitempty"`
}

// ReadRelease reads a [ReleaseFile].
func ReadRelease(file string) (Release, error) {
	var release Release
	text, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(text, &release)
	}
	if err != nil {
		return Release{}, fmt.Errorf("cannot read the release from %s, which `keelson-image build` writes: %w", file, err)
	}
	return release, nil
}

package upgrade

import (
	"encoding/json"
	"fmt"
	"os"
	"time"
)

// Fixed places in an OS image.
const (
	// ReleaseFile holds a [Release].
	ReleaseFile = "/usr/share/keelson/release.json"
	// KeysDir holds, as NAME.pub, the keys that may sign the next release.
	KeysDir = "/usr/share/keelson/keys"
)

// Release is what an OS image says about itself.
type Release struct {
	Board      string `json:"board"`
	Version    string `json:"version"`
	Arch       string `json:"arch"`
	Init       string `json:"init"`
	Keelson    string `json:"keelson"`
	Kubernetes string `json:"kubernetes,omitempty"`
	// KubernetesSteps has a version of each minor that the image can take a node
	// from, and last its own. Most images have none.
	KubernetesSteps []string `json:"kubernetesSteps,omitempty"`
	// Built is the floor of the device's clock, and orders releases whose versions do not.
	Built time.Time `json:"built"`
	// Images names the container images that it carries.
	Images []string `json:"images,omitempty"`
}

// ReadRelease reads a [ReleaseFile].
func ReadRelease(file string) (Release, error) {
	var release Release
	text, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(text, &release)
	}
	if err != nil {
		return Release{}, fmt.Errorf("cannot tell the release from %s, which `keelson-image build` writes: %w", file, err)
	}
	return release, nil
}

package osupgrade

import (
	"fmt"
	"slices"
	"strings"
)

// Image is where to get a release.
type Image struct {
	URL       string `json:"url"`
	SHA256    string `json:"sha256,omitempty"`
	Signature string `json:"signature,omitempty"`
}

// Catalog has Images, or the URL of a JSON file that has.
type Catalog struct {
	URL    string    `json:"url,omitempty"`
	Images []Listing `json:"images,omitempty"`
}

// Listing is a release in a Catalog. An empty Board or Arch fits any.
type Listing struct {
	Version string `json:"version"`
	Board   string `json:"board,omitempty"`
	Arch    string `json:"arch,omitempty"`
	Image
}

// Find returns the first release that fits.
func (c Catalog) Find(version, board, arch string) (Image, error) {
	fits := func(listed, own string) bool { return listed == "" || listed == own }
	var others []string
	for _, l := range c.Images {
		if !fits(l.Board, board) || !fits(l.Arch, arch) {
			continue
		}
		if l.Version == version {
			return l.Image, nil
		}
		others = append(others, l.Version)
	}
	has := "none"
	if others = slices.Compact(others); len(others) > 0 {
		has = strings.Join(others, ", ")
	}
	return Image{}, fmt.Errorf("the catalog lacks version %s for the board %q on %s; for that board it has %s",
		version, board, arch, has)
}

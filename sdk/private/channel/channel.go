// Package channel reads and writes the signed file that says which releases and bundles go to which sites.
//
// The file is TUF targets metadata, and the keys in a device's image are its root of trust. It is one file, so a
// publisher replaces it in one step, and a device finds that nothing has changed with one request. docs/fleet.md has
// the layout, and what it guards against.
package channel

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"keelson.dev/keelson/sdk/upgrade"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

const (
	// DefaultName is the channel that a device follows, and a publisher writes, unless told otherwise.
	DefaultName = "stable"
	// DefaultEvery is the time between a device's polls.
	DefaultEvery = 15 * time.Minute
	// MaxSize limits the signed file, which takes about 400 bytes for each offer.
	MaxSize = 256 << 10
)

// Channel is all that the signatures cover.
type Channel struct {
	// Name keeps one channel from being served in place of another that has the same key.
	Name string
	// Serial grows with each change, and orders two copies of a channel. Signing it again to put off
	// its expiry is no change, so a device has nothing new to store, and a stale job cannot undo a halt.
	Serial int64
	// Signed and Expires are by the publisher's clock.
	Signed, Expires time.Time
	Offers          []Offer
}

// Offer is one release or bundle, with the sites that are to install it.
type Offer struct {
	// App is the name of a bundle's app, and empty for a release.
	App     string `json:"app,omitempty"`
	Board   string `json:"board"`
	Arch    string `json:"arch"`
	Version string `json:"version"`
	// Built, Kubernetes and DowngradeFrom are as in a release's manifest.
	Built         time.Time `json:"built,omitzero"`
	Kubernetes    string    `json:"kubernetes,omitempty"`
	DowngradeFrom []string  `json:"downgradeFrom,omitempty"`
	// Content is the SHA-256 of a release's root or a bundle's manifest, which signing it again does not change.
	Content string `json:"content"`

	// To lists the cohorts that get it. A site need be in only one.
	To []Cohort `json:"to,omitempty"`
	// Halted takes it from all of them, until it is resumed.
	Halted bool `json:"halted,omitempty"`

	// File identifies the whole file.
	File artifact.Blob `json:"-"`
}

// matches compiles at each call. A package variable would be compiled at the start of every plugin's process.
func matches(pattern, text string) bool { return regexp.MustCompile(pattern).MatchString(text) }

// CheckName refuses a name that could not be that of a folder, or a registry's tag.
func CheckName(name string) error {
	if len(name) > 63 || !matches(`^[a-z0-9]([a-z0-9-]*[a-z0-9])?$`, name) {
		return fmt.Errorf("%.80q cannot name a channel: use up to 63 lower-case letters, digits and dashes", name)
	}
	return nil
}

// String names the offer for people, as in "gateway 2.0 for amd64" or "shop 1.1 for gateway on amd64".
func (o Offer) String() string {
	if o.App == "" {
		return fmt.Sprintf("%s %s for %s", o.Board, o.Version, o.Arch)
	}
	return fmt.Sprintf("%s %s for %s on %s", o.App, o.Version, o.Board, o.Arch)
}

// FileName is safe in a URL and on FAT32. It has a part of the checksum, so no cache can have an earlier file under it.
func (o Offer) FileName() string {
	name := fmt.Sprintf("%s-%s-%s-%.12s.keelson", o.Board, o.Version, o.Arch, o.File.SHA256)
	if o.App != "" {
		name = fmt.Sprintf("%s-%s-%s-%.12s.app", o.App, o.Version, o.Arch, o.File.SHA256)
	}
	return strings.Map(func(r rune) rune {
		if r == '.' || r == '-' || ('0' <= r && r <= '9') || ('a' <= r && r <= 'z') || ('A' <= r && r <= 'Z') {
			return r
		}
		return '_'
	}, name)
}

// Release returns what orders the offer among others.
func (o Offer) Release() upgrade.Release { return upgrade.Release{Version: o.Version, Built: o.Built} }

func (o Offer) validate() error {
	sum, err := hex.DecodeString(o.File.SHA256)
	if o.Board == "" || o.Arch == "" || o.Version == "" || o.File.Size <= 0 || err != nil || len(sum) != sha256.Size {
		return errors.New("it lacks a board, an architecture, a version, a size or a checksum")
	}
	for _, cohort := range o.To {
		if cohort.Percent < 0 || cohort.Percent > 100 {
			return fmt.Errorf("it goes to %d%% of the sites", cohort.Percent)
		}
	}
	return nil
}

// ErrExpired marks a channel that may be an old copy, which would hide a halt or a fix.
var ErrExpired = errors.New("expired")

// CheckFresh refuses a channel that has expired by the device's clock. Since that may be far behind, it also refuses
// one that the device has had for longer than the channel was to last: held is that time by a monotonic clock, or as
// much of it as is known. It is for a server's copy. Nobody claims that a stick has the latest.
func (c Channel) CheckFresh(now time.Time, held time.Duration) error {
	const renew = "run `keelson-image publish refresh`"
	switch lifetime := c.Expires.Sub(c.Signed); {
	case now.After(c.Expires):
		return fmt.Errorf("the channel %s %w on %s, and this device's clock says %s; %s, or correct the clock",
			c.Name, ErrExpired, c.Expires.UTC().Format(time.DateOnly), now.UTC().Format(time.DateOnly), renew)
	case held > lifetime:
		return fmt.Errorf("the channel %s has %w: it was signed to last %s, and has been served for longer; %s",
			c.Name, ErrExpired, lifetime, renew)
	}
	return nil
}

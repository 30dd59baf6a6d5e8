// Package upgrade is the contract of the plugin that replaces a node's OS
// image. That plugin provides [sdk.Slot], implements [Upgrader], and lists
// [Command] among a component's commands. The host and the control agent reach
// it through a [Client], so they work with a vendor's plugin too.
package upgrade

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"regexp"

	"keelson.dev/keelson/sdk"
)

// Upgrader takes one node to another release. Its calls return promptly, and
// may be repeated: the work goes on without the caller, and through reboots.
type Upgrader interface {
	// Start makes the request the node's goal, and ends a pause. It does
	// nothing if that version is running, or has failed under the same Retry:
	// Status tells. Another request replaces this one, except from
	// [Rebooting] until the trial is over, when Start fails.
	Start(ctx context.Context, host *sdk.Host, request Request) error
	// Pause puts the node back in service, and keeps what has been downloaded
	// for the next Start. From [Rebooting] on it does nothing.
	Pause(ctx context.Context, host *sdk.Host) error
	// Cancel is Pause, and also forgets the request and the download.
	Cancel(ctx context.Context, host *sdk.Host) error
	// Status reports the running release, and the progress of the latest request.
	Status(ctx context.Context, host *sdk.Host) (Status, error)
}

// Request names a release and where to get it.
type Request struct {
	// Version is what the release must call itself.
	Version string `json:"version"`
	// URL is http or https.
	URL string `json:"url"`
	// SHA256, if set, is the checksum of the whole file, in lower-case hex.
	SHA256 string `json:"sha256,omitempty"`
	// Signature, if set, is used in place of the one in the file. It is base64.
	Signature string `json:"signature,omitempty"`
	// AllowStop lets workloads that cannot move be stopped.
	AllowStop bool `json:"allowStop,omitempty"`
	// AllowMetered lets a request with By download over a metered link.
	AllowMetered bool `json:"allowMetered,omitempty"`
	// StageOnly stops at [Staged], until a Start without it. Nothing before
	// that disturbs a workload, so it may be done outside a maintenance window.
	StageOnly bool `json:"stageOnly,omitempty"`
	// Retry is any text. Each new value, other than "", makes the node try a
	// failed version once more.
	Retry string `json:"retry,omitempty"`
	// By names who asks, so that a program can withdraw its own request and
	// not a person's. It is empty for "keelson upgrade". If the node restarts
	// before the upgrade's own reboot, a request with By becomes StageOnly: the
	// program has to repeat it to allow the drain and the reboot again.
	By string `json:"by,omitempty"`
}

// Validate reports what is wrong with the request's form.
func (r Request) Validate() error {
	var problems []error
	if r.Version == "" {
		problems = append(problems, errors.New("the request names no version"))
	}
	return errors.Join(append(problems, validateURL(r.URL), validateChecksum(r.SHA256))...)
}

// validateURL quotes nothing, since a URL may contain a password.
func validateURL(text string) error {
	address, err := url.Parse(text)
	if err != nil || address.Host == "" || (address.Scheme != "http" && address.Scheme != "https") {
		return errors.New("the release's URL must begin with http:// or https:// and name a host")
	}
	return nil
}

func validateChecksum(sum string) error {
	if !regexp.MustCompile(`^([0-9a-f]{64})?$`).MatchString(sum) {
		return fmt.Errorf("the sha256 %q is not 64 lower-case hex digits", sum)
	}
	return nil
}

// Installer is an [Upgrader] that also takes requests from a person at the device.
type Installer interface {
	Upgrader
	// Install is Start for whatever version the release turns out to be. It
	// checks a release again even if it has refused it before.
	Install(ctx context.Context, host *sdk.Host, request Order) error
}

// Reverter is an [Upgrader] that can also return to the release in the other slot.
type Reverter interface {
	Upgrader
	// RollBack is Start for that release, whatever its version. Where going back is
	// not safe, it says why and changes nothing. It may take as long as reading a slot.
	RollBack(ctx context.Context, host *sdk.Host, request Order) error
}

// Order is a [Request], with what only a person at the device may ask for.
type Order struct {
	// Request has no Version, and no URL if there is a File.
	Request
	// File is a device path, in place of the URL.
	File string `json:"file,omitempty"`
	// Force ignores Guards, the cluster's lock and disruption budgets. The release is still checked.
	Force bool `json:"force,omitempty"`
	// AllowDowngrade takes a release that is not known to be newer than the running one.
	AllowDowngrade bool `json:"allowDowngrade,omitempty"`
	// Rollback asks for the release in the other slot, in place of a URL or a File.
	Rollback bool `json:"rollback,omitempty"`
}

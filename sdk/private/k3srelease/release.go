// Package k3srelease contains what the image builder and the k3s plugin agree on.
package k3srelease

import (
	"context"
	"io"
	"net/url"
	"regexp"

	"keelson.dev/keelson/sdk/private/download"
)

// Where a release is found.
const (
	// Program is the image's k3s.
	Program = "/usr/bin/k3s"
	// ImageList names the air-gap images of that release, one to a line.
	ImageList = "/usr/share/keelson/k3s/images.txt"
	// Official has a folder for each version.
	Official = "https://github.com/k3s-io/k3s/releases/download"
)

// VersionForm matches the name of a release.
var VersionForm = regexp.MustCompile(`^v\d+\.\d+\.\d+(-rc\d+)?\+k3s\d+$`)

// Release is one version of k3s for one architecture.
type Release struct{ URL, Version, Arch string }

// Program is the name of the release's binary.
func (r Release) Program() string {
	if r.Arch == "amd64" {
		return "k3s"
	}
	return "k3s-" + r.Arch
}

// Images is the name of its air-gap archive.
func (r Release) Images() string { return "k3s-airgap-images-" + r.Arch + ".tar.zst" }

// Download gets one of its files. An empty sum is taken from the release's own list.
func (r Release) Download(ctx context.Context, name, sum, dest string, watchers ...io.Writer) (err error) {
	folder := r.URL + "/" + url.QueryEscape(r.Version) + "/"
	if sum == "" {
		if sum, err = download.Sum(ctx, folder+"sha256sum-"+r.Arch+".txt", name); err != nil {
			return err
		}
	}
	return download.File(ctx, folder+name, sum, dest, watchers...)
}

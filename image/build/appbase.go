package build

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"keelson.dev/keelson/sdk/private/appbundle"
	"keelson.dev/keelson/sdk/upgrade/artifact"
)

// readBases names the bundles and releases that devices have, and lists their blobs.
func readBases(files []string, app appbundle.Manifest) (names string, blobs []string, _ error) {
	var all []string
	for _, file := range files {
		base, err := readBase(file)
		if err == nil && (base.board != app.Board || base.arch != app.Arch) {
			err = fmt.Errorf("it is for the board %s on %s, and not %s on %s", base.board, base.arch, app.Board, app.Arch)
		}
		if err != nil {
			return "", nil, fmt.Errorf("--from %s: %w", file, err)
		}
		all, blobs = append(all, base.name), append(blobs, base.blobs...)
	}
	return strings.Join(all, " and "), blobs, nil
}

type appBase struct {
	name, board, arch string
	blobs             []string
}

func readBase(name string) (appBase, error) {
	file, err := os.Open(name)
	if err != nil {
		return appBase{}, err
	}
	defer func() { _ = file.Close() }()
	start, err := io.ReadAll(io.NewSectionReader(file, 0, artifact.MaxHead))
	if err != nil {
		return appBase{}, err
	}
	if head, err := artifact.ParseHead(start); err == nil {
		release := head.Manifest
		if len(release.Blobs) == 0 && len(release.Images) > 0 {
			return appBase{}, errors.New("the release does not list its layers; build it again, or leave --from out")
		}
		return appBase{"release " + release.Version, release.Board, release.Arch, release.Blobs}, nil
	}
	head, err := appbundle.ReadHead(file)
	if err != nil {
		return appBase{}, fmt.Errorf("it is no release, and %w", err)
	}
	m := head.Manifest
	base := appBase{name: m.Name + " " + m.Version, board: m.Board, arch: m.Arch}
	for _, blob := range m.Blobs() {
		base.blobs = append(base.blobs, blob.SHA256)
	}
	return base, nil
}

// imageBlobs lists the blobs of the container images that the OS image carries, for a later bundle to leave out.
func (b *Builder) imageBlobs() (sums []string) {
	if b.images.Dir == "" {
		return nil
	}
	entries, _ := os.ReadDir(filepath.Join(b.images.Dir, appbundle.BlobsDir)) // adding the images has read it
	for _, entry := range entries {
		sums = append(sums, entry.Name())
	}
	return sums
}

// Package media reads a device's drop-in from a labelled partition or
// USB stick, and checks its signature. It never writes to one.
package media

import (
	"context"
	"os"
	"path/filepath"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/volume"
)

// ErrAbsent means that no volume has the label.
var ErrAbsent = volume.ErrAbsent

// Reader finds the drop-in on the volume that has a label.
type Reader volume.Finder

// File is a drop-in as it was found.
type File struct {
	// Source names the file and its volume, for messages.
	Source  string
	Content []byte
}

func (r Reader) path(path string) string { return filepath.Join("/", r.Root, path) }

// Attached is a text that changes when a block device comes or goes.
func (r Reader) Attached() string { return volume.Finder(r).Attached() }

// Read returns this device's drop-in.
func (r Reader) Read(ctx context.Context) (File, error) {
	found, err := volume.Finder(r).Find(ctx)
	if err != nil {
		return File{}, err
	}
	dir := r.path(sdk.RunDir + "/media")
	unmount, err := found.Mount(dir)
	if err != nil {
		return File{}, err
	}
	defer unmount()
	root, err := os.OpenRoot(dir)
	if err != nil {
		return File{}, err
	}
	defer func() { _ = root.Close() }() // it was only read
	return pick(root.FS(), found.Device, r.ownNames())
}

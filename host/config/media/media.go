// Package media reads a device's drop-in from a labelled partition or
// USB stick, and checks its signature. It never writes to one.
package media

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/sdk"
)

// probeTimeout limits the wait for a disk that does not answer.
const probeTimeout = 30 * time.Second

// ErrAbsent means that no volume has the label.
var ErrAbsent = errors.New("no volume has the label")

// Reader finds the drop-in on the volume that has a label.
type Reader struct {
	// Root is the folder that stands for the device's "/".
	Root  string
	Label string
}

// File is a drop-in as it was found.
type File struct {
	// Source names the file and its volume, for messages.
	Source  string
	Content []byte
}

type volume struct{ device, filesystem string }

func (r Reader) path(path string) string { return filepath.Join("/", r.Root, path) }

// Attached is a text that changes when a block device comes or goes.
func (r Reader) Attached() string {
	table, _ := os.ReadFile(r.path("/proc/partitions")) // without it there are none
	return string(table)
}

// Read returns this device's drop-in.
func (r Reader) Read(ctx context.Context) (File, error) {
	volumes, err := r.labelled(ctx)
	switch {
	case err != nil:
		return File{}, err
	case len(volumes) == 0:
		return File{}, ErrAbsent
	case len(volumes) > 1:
		return File{}, fmt.Errorf("%s and %s are both labelled %s: remove one", volumes[0].device, volumes[1].device, r.Label)
	}
	return r.readFrom(volumes[0])
}

// labelled asks blkid, since a device need not have udev and its /dev/disk.
func (r Reader) labelled(ctx context.Context) ([]volume, error) {
	var devices []string
	for line := range strings.Lines(r.Attached()) {
		if fields := strings.Fields(line); len(fields) == 4 && fields[0] != "major" {
			devices = append(devices, r.path("/dev/"+fields[3]))
		}
	}
	if len(devices) == 0 {
		return nil, nil
	}
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	blkid := exec.CommandContext(ctx, "blkid", devices...)
	blkid.Env = []string{"BLKID_FILE=/dev/null"} // its cache would remember a USB stick that was removed
	out, err := blkid.Output()
	const foundNothing = 2
	if err != nil && blkid.ProcessState.ExitCode() != foundNothing {
		return nil, fmt.Errorf("look for the label %s with blkid: %w", r.Label, err)
	}
	var volumes []volume
	for line := range strings.Lines(string(out)) {
		device, rest, _ := strings.Cut(line, ": ")
		if tags := parseTags(rest); slices.Contains(devices, device) && tags["TYPE"] != "" &&
			(strings.EqualFold(tags["LABEL"], r.Label) || strings.EqualFold(tags["PARTLABEL"], r.Label)) {
			volumes = append(volumes, volume{device, tags["TYPE"]})
		}
	}
	return volumes, nil
}

// parseTags reads KEY="VALUE" pairs.
func parseTags(text string) map[string]string {
	tags := map[string]string{}
	for {
		key, rest, _ := strings.Cut(text, "=")
		quoted, err := strconv.QuotedPrefix(rest)
		if err != nil {
			return tags
		}
		tags[strings.TrimSpace(key)], text = quoted[1:len(quoted)-1], rest[len(quoted):]
	}
}

func (r Reader) readFrom(v volume) (File, error) {
	dir := r.path(sdk.RunDir + "/media")
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return File{}, err
	}
	unmount := func() { _ = unix.Unmount(dir, unix.MNT_DETACH) } // it need not be mounted
	unmount()                                                    // a host that was killed may have left one
	const flags = unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	if err := unix.Mount(v.device, dir, v.filesystem, flags, ""); err != nil {
		return File{}, fmt.Errorf("mount %s, which is formatted as %s: %w; it must not be in use, "+
			"and the kernel must know the filesystem", v.device, v.filesystem, err)
	}
	defer unmount()
	root, err := os.OpenRoot(dir)
	if err != nil {
		return File{}, err
	}
	defer func() { _ = root.Close() }() // it was only read
	return pick(root.FS(), v.device, r.ownNames())
}

// Package volume finds a partition or a USB stick by its label, and mounts it for reading. It never writes to one.
package volume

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
)

// probeTimeout limits the wait for a disk that does not answer.
const probeTimeout = 30 * time.Second

// ErrAbsent means that no volume has the label.
var ErrAbsent = errors.New("no volume has the label")

// Finder looks for the volume that has a label.
type Finder struct {
	// Root is the folder that stands for the device's "/".
	Root  string
	Label string
}

// Volume is a block device with a filesystem.
type Volume struct{ Device, Filesystem string }

func (r Finder) path(path string) string { return filepath.Join("/", r.Root, path) }

// Attached is a text that changes when a block device comes or goes.
func (r Finder) Attached() string {
	table, _ := os.ReadFile(r.path("/proc/partitions")) // without it there are none
	return string(table)
}

// Find returns the one volume that has the label.
func (r Finder) Find(ctx context.Context) (Volume, error) {
	volumes, err := r.labelled(ctx)
	switch {
	case err != nil:
		return Volume{}, err
	case len(volumes) == 0:
		return Volume{}, ErrAbsent
	case len(volumes) > 1:
		return Volume{}, fmt.Errorf("%s and %s are both labelled %s: remove one",
			volumes[0].Device, volumes[1].Device, r.Label)
	}
	return volumes[0], nil
}

// labelled asks blkid, since a device need not have udev and its /dev/disk.
func (r Finder) labelled(ctx context.Context) ([]Volume, error) {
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
	var volumes []Volume
	for line := range strings.Lines(string(out)) {
		device, rest, _ := strings.Cut(line, ": ")
		if tags := parseTags(rest); slices.Contains(devices, device) && tags["TYPE"] != "" &&
			(strings.EqualFold(tags["LABEL"], r.Label) || strings.EqualFold(tags["PARTLABEL"], r.Label)) {
			volumes = append(volumes, Volume{device, tags["TYPE"]})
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

// Mount shows the volume's files in a folder, which it makes, until unmount is called.
func (v Volume) Mount(dir string) (unmount func(), _ error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	unmount = func() { _ = unix.Unmount(dir, unix.MNT_DETACH) } // it need not be mounted
	unmount()                                                   // a process that was killed may have left one
	const flags = unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV | unix.MS_NOEXEC
	if err := unix.Mount(v.Device, dir, v.Filesystem, flags, ""); err != nil {
		return nil, fmt.Errorf("mount %s, which is formatted as %s: %w; it must not be in use, "+
			"and the kernel must know the filesystem", v.Device, v.Filesystem, err)
	}
	return unmount, nil
}

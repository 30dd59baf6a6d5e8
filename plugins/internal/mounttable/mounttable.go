// Package mounttable reads the device's mounts, and finds the one that a path is on.
package mounttable

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"

	"keelson.dev/keelson/plugins/internal/store"
	"keelson.dev/keelson/sdk"
)

// Table lists the mounts in the kernel's order, in which a mount comes after those that it hides.
type Table []*mountinfo.Info

// Read returns the device's table. Its mount points are device paths.
func Read(host *sdk.Host) (Table, error) {
	text, err := os.ReadFile(host.Path("/proc/self/mountinfo"))
	if err != nil {
		return nil, fmt.Errorf("read the mount table: %w", err)
	}
	return mountinfo.GetMountsFromReader(bytes.NewReader(text), nil)
}

// Containing returns the topmost mount that a clean path is on, or would be. It is zero if there is none.
func (t Table) Containing(path string) mountinfo.Info {
	var found mountinfo.Info
	for _, mount := range t {
		if store.IsWithin(path, mount.Mountpoint) && len(mount.Mountpoint) >= len(found.Mountpoint) {
			found = *mount
		}
	}
	return found
}

// HasOption also looks at the filesystem's own options, so it sees one that has become read-only after an error.
func HasOption(mount mountinfo.Info, option string) bool {
	return slices.Contains(strings.Split(mount.Options+","+mount.VFSOptions, ","), option)
}

package build

import (
	"fmt"
	"strings"
)

// Format is a kind of output.
type Format string

// The formats.
const (
	Overlay  Format = "overlay"
	Sysext   Format = "sysext"
	Squashfs Format = "squashfs"
	Disk     Format = "disk"
	// Installer is a USB stick that installs a Disk.
	Installer Format = "installer"
)

// ParseFormat checks a format's name. With none, it goes by the extension of out.
func ParseFormat(name, out string) (Format, error) {
	for _, known := range []struct {
		format    Format
		extension string
	}{{Overlay, ".tar"}, {Sysext, ".raw"}, {Squashfs, ".squashfs"}, {Disk, ".img"}, {Installer, ".img"}} {
		if name == string(known.format) || (name == "" && strings.HasSuffix(out, known.extension)) {
			return known.format, nil
		}
	}
	const choices = "overlay (.tar), sysext (.raw), squashfs (.squashfs), disk (.img) or installer"
	if name == "" {
		return "", fmt.Errorf("the name %q does not show the format; give --format, or an extension: %s", out, choices)
	}
	return "", fmt.Errorf("no format is named %q; choose %s", name, choices)
}

// whole says whether the format contains a whole root, and not files for the integrator's.
func (f Format) whole() bool { return f == Squashfs || f.bootable() }

// bootable says whether the format is the image of a disk.
func (f Format) bootable() bool { return f == Disk || f == Installer }

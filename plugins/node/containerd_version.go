package node

import (
	"bytes"
	"os"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

const (
	containerdProgram = "/usr/bin/containerd"
	// 1.7 refuses a config of version 3, and 2.0 ignores bin_dirs and so finds no CNI plugin.
	needsNewer = "Keelson needs containerd 2.1 or newer: put that in the image"
)

// tooOld is false for a version that cannot be read, as of a build from a branch.
func tooOld(version string) bool {
	v, err := addon.ParseVersion(version)
	return err == nil && (v.Major < 2 || (v.Major == 2 && v.Minor < 1))
}

// oldProgram says so if a root's containerd is too old. It may be for another
// architecture, so it is not run: a Go program contains the keys of its config as text.
func oldProgram(setup *sdk.Setup) string {
	// A device asks the one that runs, which saves reading the file at boot.
	if setup.Path("/") == "/" {
		return ""
	}
	file, err := os.OpenFile(setup.Path(containerdProgram), os.O_RDONLY|unix.O_NOFOLLOW, 0)
	if err != nil {
		return "" // a missing program is the doctor's to report
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil {
		return ""
	}
	// Mapped, so that it does not count against the plugin's memory limit.
	program, err := unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		return ""
	}
	defer func() { _ = unix.Munmap(program) }()
	if bytes.Contains(program, []byte(`toml:"conf_dir"`)) && !bytes.Contains(program, []byte(`toml:"bin_dirs"`)) {
		return containerdProgram + " is too old; " + needsNewer
	}
	return ""
}

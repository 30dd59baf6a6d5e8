// Package osimage describes a device's read-only root: its init system, its fixed paths and its programs. It also
// adds files to a root that another tool has made, in a way that respects that root's links.
package osimage

import "keelson.dev/keelson/sdk/private/wellknown"

// ArchiveDir contains the device's container images.
const ArchiveDir = wellknown.ImagesDir

// PersistentPaths lists the folders that a device keeps on its writable disk.
func PersistentPaths() []string { return []string{"/var", "/etc/kubernetes", "/etc/cni", "/opt/cni"} }

// LibraryDir returns where Debian keeps an architecture's libraries.
func LibraryDir(arch string) string {
	if arch == "arm64" {
		return "/usr/lib/aarch64-linux-gnu"
	}
	return "/usr/lib/x86_64-linux-gnu"
}

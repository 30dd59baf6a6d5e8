// Package luks finds, reads and destroys the LUKS2 volumes of a whole root: the persistent partition, which is
// encrypted and unlocked before the init system starts, and the data disks. One recovery key opens them all.
package luks

import (
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/moby/sys/mountinfo"

	"keelson.dev/keelson/plugins/internal/mounttable"
	"keelson.dev/keelson/sdk"
)

const (
	// MountPoint is that of the persistent partition.
	MountPoint = "/persistent"
	// KeyFile contains the recovery key. Only an encrypted partition has it.
	KeyFile = MountPoint + "/recovery-key"
	// ResetNoteFile says what the last factory reset passed over.
	ResetNoteFile = MountPoint + "/reset-note"
	// NamePrefix begins the name of each of Keelson's mapped devices.
	NamePrefix = "keelson-"

	settingsFile = "/usr/share/keelson/protections"
)

// Under returns the kernel's name for the encrypted device that a mount is on, if Keelson has unlocked it.
func Under(host *sdk.Host, mount mountinfo.Info) (device string, encrypted bool) {
	mapped := SysfsDir(host, mount)
	uuid, _ := os.ReadFile(filepath.Join(mapped, "dm/uuid")) // which only a mapped device has
	name, _ := os.ReadFile(filepath.Join(mapped, "dm/name"))
	if !strings.HasPrefix(string(uuid), "CRYPT-LUKS2-") || !strings.HasPrefix(string(name), NamePrefix) {
		return "", false
	}
	if under, _ := os.ReadDir(filepath.Join(mapped, "slaves")); len(under) == 1 {
		device = under[0].Name()
	}
	return device, true // with no name, it has been unplugged
}

// SysfsDir returns the folder of the block device that is mounted.
func SysfsDir(host *sdk.Host, mount mountinfo.Info) string {
	return host.Path("/sys/dev/block/" + strconv.Itoa(mount.Major) + ":" + strconv.Itoa(mount.Minor))
}

// Partition returns the persistent partition, if it is encrypted.
func Partition(host *sdk.Host, mounts mounttable.Table) (_ Volume, encrypted bool) {
	mount := mounts.Containing(MountPoint)
	device, encrypted := Under(host, mount)
	return At(host, device), encrypted && mount.Mountpoint == MountPoint
}

var demand = regexp.MustCompile(`(?m)^required='.*\bencryption\b`)

// IsDemanded says whether the board refuses to store anything in the clear.
func IsDemanded(host *sdk.Host) bool {
	settings, _ := os.ReadFile(host.Path(settingsFile)) // which only a whole root has
	return demand.Match(settings)
}

package sdk

import (
	"fmt"
	"path"
	"slices"
	"strings"
)

// FactoryReset takes contributions of [DeviceData]. Its provider remembers them,
// so the data of a plugin that has since been turned off is erased too.
const FactoryReset = "factory-reset"

// DeviceData names what a plugin or its pods keep on the device outside
// [StateDir], for a factory reset to erase. That is done in a boot in which
// neither containerd nor any pod has started.
//
// A path is absolute, and its last element may be a pattern of [path.Match].
// Links on the way to the last element are followed, as the plugin's own writes
// follow them. No other link is, and no mount below the path is entered.
type DeviceData struct {
	// Paths are deleted. A folder that is named in full stays, empty: it may be a mount point.
	Paths []string `json:"paths,omitempty"`
	// Logs lose their files and keep their folders, which a running service may not make again.
	Logs []string `json:"logs,omitempty"`
}

// Contribution addresses the data to [FactoryReset].
func (d DeviceData) Contribution() Contribution { return Contribute(FactoryReset, d) }

// Validate refuses a path that would take the system, or others' files, with it.
func (d DeviceData) Validate() error {
	for _, pattern := range slices.Concat(d.Paths, d.Logs) {
		_, err := path.Match(path.Base(pattern), "")
		if err != nil || !path.IsAbs(pattern) || path.Clean(pattern) != pattern {
			return fmt.Errorf("%q is not a plain absolute path, such as /var/lib/acme", pattern)
		}
		if isShared(pattern) {
			return fmt.Errorf("a factory reset must not erase %s, which others use too: name a folder of its own", pattern)
		}
	}
	return nil
}

func isShared(pattern string) bool {
	matches := func(folder string) bool {
		match, _ := path.Match(pattern, folder) // a malformed one matches nothing
		return match
	}
	contains := func(folder string) bool { return strings.HasPrefix(pattern, folder+"/") || matches(folder) }
	system := []string{"/bin", "/boot", "/dev", "/etc/keelson", "/lib", "/proc", "/sbin", "/sys", "/usr"}
	shared := []string{
		"/", "/etc", "/home", "/media", "/mnt", "/opt", "/persistent", "/root", "/run", "/srv", "/tmp",
		"/var", "/var/lib", "/var/log", StateDir,
	}
	return slices.ContainsFunc(system, contains) || slices.ContainsFunc(shared, matches)
}

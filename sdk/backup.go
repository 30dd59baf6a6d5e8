package sdk

import (
	"fmt"
	"path"
	"slices"
)

// Backup takes contributions of [BackupData]. Where nothing is backed up, they do nothing.
const Backup = "backup"

// BackupData names the folders that a device's replacement needs. They are restored before [EngineFiles].
// A folder that has anything in it by then is left as it is.
type BackupData struct {
	// Paths are absolute, and may be patterns of [path.Match]. No mount below a folder is entered.
	Paths []string `json:"paths,omitempty"`
}

// Contribution addresses the folders to [Backup].
func (d BackupData) Contribution() Contribution { return Contribute(Backup, d) }

// Validate refuses a folder that is never empty on a blank device, and so could never be restored.
func (d BackupData) Validate() error {
	for _, pattern := range d.Paths {
		if _, err := path.Match(pattern, ""); err != nil || !path.IsAbs(pattern) || path.Clean(pattern) != pattern {
			return fmt.Errorf("%q is not a plain absolute path, such as /var/lib/acme", pattern)
		}
	}
	if i := slices.IndexFunc(d.Paths, isShared); i >= 0 {
		return fmt.Errorf("%s is shared with others, so it cannot be restored: name a folder of its own", d.Paths[i])
	}
	return nil
}

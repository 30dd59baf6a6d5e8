package fence

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"keelson.dev/keelson/plugins/failover/protocol"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/durable"
)

// The plugin and the daemon talk through files, so that neither needs the other to run.
const (
	// KeyFile and SettingsFile are the plugin's to write. They are on the disk, so that a voter votes without the API.
	KeyFile      = sdk.StateDir + "/failover/key"
	SettingsFile = sdk.StateDir + "/failover/settings.json"
	// ReportFile is the daemon's, and changes only when what it says does.
	ReportFile = sdk.RunDir + "/failover/report.json"

	waiversFile = sdk.StateDir + "/failover/waivers.json"
	bootIDFile  = "/proc/sys/kernel/random/boot_id"
)

// Settings is the content of [SettingsFile].
type Settings struct {
	Node   string          `json:"node"`
	Roster protocol.Roster `json:"roster"`
	// Watchdog is a device, or empty for the first that will do.
	Watchdog string `json:"watchdog,omitempty"`
}

// Report is the content of [ReportFile]. The daemon's next run starts from it.
type Report struct {
	Memory protocol.Memory `json:"memory"`
	// Watchdog is the device that may be running. It is noted before it is opened.
	Watchdog string `json:"watchdog,omitempty"`
	// Problem says why no watchdog could be started.
	Problem  string             `json:"problem,omitempty"`
	Verdicts []protocol.Verdict `json:"verdicts,omitempty"`
}

// folder stands for the device's "/".
type folder string

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

// load takes a missing file for the zero value.
func load[T any](path string) (value T, err error) {
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return value, nil
	} else if err != nil {
		return value, err
	}
	if err := json.Unmarshal(data, &value); err != nil {
		return value, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return value, nil
}

func save[T any](path string, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return durable.WriteFile(path, data, 0o600)
}

// WaiversIntact says whether the waivers under root can be read. If not, the node must take a new key.
func WaiversIntact(root string) bool {
	_, err := load[protocol.Waivers](folder(root).path(waiversFile))
	return err == nil
}

// Forget deletes the key under root, and then the waivers that were given under it.
func Forget(root string) error {
	if err := durable.Remove(folder(root).path(KeyFile)); err != nil {
		return err
	}
	return durable.Remove(folder(root).path(waiversFile))
}

// Package machine plays the hardware of one lab node: namespaces and cgroups or
// else QEMU, a disk, a network port and a power switch. One supervisor process runs each
// node. Its mounts and its bridge exist only in its own namespaces, so the
// kernel frees them however it ends.
package machine

import (
	"encoding/json"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// Node is everything needed to boot a node.
type Node struct {
	Name string `json:"name"`
	// Dir contains the node's disk and state. Nodes whose folders are siblings share a bridge.
	Dir       string     `json:"dir"`
	Address   netip.Addr `json:"address"`
	MachineID string     `json:"machineID"`
	// NoAddress leaves the port down and without an address. Address is then only kept free for the node.
	NoAddress bool `json:"noAddress,omitempty"`
	// Layers make up the read-only root, lowest first.
	Layers []string `json:"layers"`
	// Persistent lists the folders that are kept on the disk.
	Persistent []string `json:"persistent"`
	// Cache is the folder that contains the layers of any release that the node may boot.
	Cache string `json:"cache"`
	// DataDisks are plugged in beside the node's own disk, in this order.
	DataDisks []DataDisk `json:"dataDisks,omitempty"`
	// Watchdog gives the node one, which resets it alone.
	Watchdog bool `json:"watchdog,omitempty"`
	// Share, if set, is a folder of this machine that the node has at [ShareMount].
	Share string `json:"share,omitempty"`
	// Emulator, if set, boots the disk under QEMU. The node then has no layers.
	Emulator *Emulator `json:"emulator,omitempty"`
}

// ConsoleLog is the file that receives the node's console, and the supervisor's own errors.
func (n Node) ConsoleLog() string { return n.path(consoleFile) }

const consoleFile = "console.log"

func (n Node) path(name string) string { return filepath.Join(n.Dir, name) }

func writeJSON[T any](path string, value T) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, encoded, 0o600, renameio.WithTempDir(filepath.Dir(path)))
}

func readJSON[T any](path string) (T, error) {
	var value T
	encoded, err := os.ReadFile(path)
	if err != nil {
		return value, err
	}
	if err := json.Unmarshal(encoded, &value); err != nil {
		return value, fmt.Errorf("read %s: %w", path, err)
	}
	return value, nil
}

// inOrder runs steps until one fails.
func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

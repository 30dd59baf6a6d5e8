package machine

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The slots and the boot partition are files on the node's own disk. So a power
// cut loses their unsynced writes too, and a write can reach nothing else.
const (
	slotsDir = diskDir + "/slots"
	bootDir  = slotsDir + "/boot"

	// slotSize is that of each slot.
	slotSize = 256 << 20
	// BootMount is where a node finds GRUB's environment, as on a real disk.
	BootMount = "/boot/efi"
)

// Root is what a slot contains, as JSON, in place of a filesystem. Anything may follow it.
type Root struct {
	// Flashed stands for the node's own Layers and Persistent.
	Flashed    bool     `json:"flashed,omitempty"`
	Layers     []string `json:"layers,omitempty"`
	Persistent []string `json:"persistent,omitempty"`
}

// flashSlots gives a new disk its slots, with the node's image in the first.
func (n Node) flashSlots() error {
	if _, err := os.Stat(n.path(slotsDir)); err == nil {
		return nil
	}
	partial := n.path(slotsDir + ".partial")
	a, b := filepath.Join(partial, "a"), filepath.Join(partial, "b")
	environment := filepath.Join(partial, "boot", environmentFile)
	err := errors.Join(
		os.MkdirAll(filepath.Dir(environment), 0o700),
		os.WriteFile(environment, environmentBlock("keelson_slot=a\n"), 0o600),
		writeJSON(a, Root{Flashed: true}), os.Truncate(a, slotSize),
		os.WriteFile(b, nil, 0o600), os.Truncate(b, slotSize),
	)
	if err != nil {
		return err
	}
	return publish(partial, n.path(slotsDir))
}

// readSlot fails for a slot that contains no system.
func (n Node) readSlot(slot string) (Root, error) {
	file, err := os.Open(filepath.Join(n.path(slotsDir), slot))
	if err != nil {
		return Root{}, err
	}
	defer func() { _ = file.Close() }()
	var root Root
	switch err := json.NewDecoder(io.LimitReader(file, 1<<20)).Decode(&root); {
	case root.Flashed:
		return Root{Layers: n.Layers, Persistent: n.Persistent}, nil
	case err != nil || len(root.Layers) == 0:
		return Root{}, errors.New("it contains nothing that `keelson-image lab release` made")
	}
	return root, n.checkRoot(root)
}

// checkRoot keeps what the node has written from naming this machine's other folders.
func (n Node) checkRoot(root Root) error {
	for _, layer := range root.Layers {
		inCache := n.Cache != "" && strings.HasPrefix(filepath.Clean(layer), n.Cache+"/")
		if _, err := os.Stat(layer); err != nil || (!inCache && !slices.Contains(n.Layers, layer)) {
			return fmt.Errorf("its layer %q is not in the cache %s", layer, n.Cache)
		}
	}
	for _, dir := range root.Persistent {
		if !filepath.IsAbs(dir) || filepath.Clean(dir) != dir {
			return fmt.Errorf("its persistent folder %q is not a clean absolute path", dir)
		}
	}
	return nil
}

// mountSlots shows them under the names that udev would give the partitions.
func (n Node) mountSlots() error {
	root := n.path(rootDir)
	byLabel := root + "/dev/disk/by-partlabel"
	if err := os.MkdirAll(byLabel, 0o755); err != nil {
		return err
	}
	for _, slot := range []string{"a", "b"} {
		device := byLabel + "/keelson-" + slot
		file := filepath.Join(n.path(slotsDir), slot)
		if err := errors.Join(os.WriteFile(device, nil, 0o600), bind(file, device)); err != nil {
			return err
		}
	}
	return ignoreMissing(bind(n.path(bootDir), root+BootMount)) // the board may have taken the folder away
}

package daemon

import (
	"path/filepath"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/operator/boots"
	"keelson.dev/keelson/host/services/state"
	"keelson.dev/keelson/sdk"
)

func openState(root string) *state.Store {
	return state.Open(filepath.Join("/", root, sdk.StateDir, "state"))
}

// RecordedBoots reads the boots of the device under root, without its host.
func RecordedBoots(root string) ([]boots.Boot, error) { return boots.Recorded(openState(root).Host()) }

// RecordedConfig reads the last good config of the device under root, without its host.
func RecordedConfig(root string) (*config.Config, error) {
	saved, err := openState(root).Host().Peek(lastGoodKey)
	if err != nil {
		return nil, err
	}
	return config.Restore(saved)
}

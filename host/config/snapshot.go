package config

import (
	"encoding/json"
	"errors"
	"fmt"
)

const snapshotVersion = 1

type snapshot struct {
	Version int `json:"version"`
	input
}

// Snapshot returns the files and variables that the config was made from. The
// same input gives the same bytes. They include secrets: keep them at 0600.
func (c *Config) Snapshot() []byte {
	data, _ := json.Marshal(snapshot{Version: snapshotVersion, input: c.input}) // strings and bytes cannot fail
	return data
}

// Restore makes a config from a [Config.Snapshot], checking it as [Load] does.
func Restore(data []byte) (*Config, error) {
	var saved snapshot
	if json.Unmarshal(data, &saved) != nil {
		return nil, errors.New("the saved config is damaged")
	}
	if saved.Version != snapshotVersion {
		return nil, fmt.Errorf("the saved config has format %d, and this release reads format %d",
			saved.Version, snapshotVersion)
	}
	return build(saved.input)
}

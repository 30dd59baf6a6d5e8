// Package channel is the channel plugin.
package channel

import "keelson.dev/keelson/sdk"

// New returns the plugin.
func New() sdk.Plugin {
	return sdk.Definition[struct{}]{
		Name:       "channel",
		Components: func(*sdk.Setup, struct{}) ([]sdk.Component, error) { return nil, nil },
	}
}

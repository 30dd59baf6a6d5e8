// Package tunnel is the tunnel plugin.
package tunnel

import "keelson.dev/keelson/sdk"

// New returns the plugin.
func New() sdk.Plugin {
	return sdk.Definition[struct{}]{
		Name:       "tunnel",
		Components: func(*sdk.Setup, struct{}) ([]sdk.Component, error) { return nil, nil },
	}
}

// Package localstorage is the local-storage plugin.
package localstorage

import "keelson.dev/keelson/sdk"

// New returns the plugin.
func New() sdk.Plugin {
	return sdk.Definition[struct{}]{
		Name:       "local-storage",
		Components: func(*sdk.Setup, struct{}) ([]sdk.Component, error) { return nil, nil },
	}
}

// Package failover is the failover plugin.
package failover

import "keelson.dev/keelson/sdk"

// New returns the plugin.
func New() sdk.Plugin {
	return sdk.Definition[struct{}]{
		Name:       "failover",
		Components: func(*sdk.Setup, struct{}) ([]sdk.Component, error) { return nil, nil },
	}
}

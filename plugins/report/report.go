// Package report is the report plugin.
package report

import "keelson.dev/keelson/sdk"

// New returns the plugin.
func New() sdk.Plugin {
	return sdk.Definition[struct{}]{
		Name:       "report",
		Components: func(*sdk.Setup, struct{}) ([]sdk.Component, error) { return nil, nil },
	}
}

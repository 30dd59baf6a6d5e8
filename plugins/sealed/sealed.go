// Package sealed is the plugin that says which protections are in force: a verified root, Secure Boot and encryption.
// They are all set up before the init system starts, so it only looks.
package sealed

import "keelson.dev/keelson/sdk"

// New returns the plugin.
func New() sdk.Plugin {
	return sdk.Definition[struct{}]{
		Name: "sealed", Summary: "Says whether the boot is verified and the data is encrypted", Stateless: true,
		Components: func(*sdk.Setup, struct{}) ([]sdk.Component, error) {
			return []sdk.Component{{Name: "protections", BestEffort: true, Check: check, Commands: commands()}}, nil
		},
	}
}

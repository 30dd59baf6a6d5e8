//go:build e2e

// Resolver stands in for a vendor's plugin that declares a port. The scenario runs the DNS server itself.
package main

import (
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/serve"
)

func main() {
	ports := sdk.Ports{
		"resolver":     {Protocol: sdk.UDP, Number: 53, From: sdk.FromAnywhere},
		"resolver-tcp": {Protocol: sdk.TCP, Number: 53, From: sdk.FromSite},
	}
	serve.Plugin(sdk.Definition[struct{}]{
		Name: "resolver",
		Components: func(*sdk.Setup, struct{}) ([]sdk.Component, error) {
			return []sdk.Component{{Name: "resolver", Contributions: []sdk.Contribution{ports.Contribution()}}}, nil
		},
	})
}

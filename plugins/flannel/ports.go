package flannel

import "keelson.dev/keelson/sdk"

// ports are where a backend's tunnel ends. host-gw has none.
func ports(backend string) sdk.Ports {
	switch backend {
	case "vxlan":
		return sdk.Ports{"flannel": {Protocol: sdk.UDP, Number: 8472, From: sdk.FromSite}}
	case "wireguard":
		// One for each IP family.
		return sdk.Ports{"flannel": {Protocol: sdk.UDP, Number: 51820, Last: 51821, From: sdk.FromSite}}
	}
	return sdk.Ports{}
}

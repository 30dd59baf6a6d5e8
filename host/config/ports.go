package config

import (
	"net"
	"net/netip"
	"strconv"

	"keelson.dev/keelson/sdk"
)

// Ports are those on which the host itself takes connections from other machines.
func (c *Config) Ports() sdk.Ports {
	host, port, _ := net.SplitHostPort(c.MetricsListen) // it is valid or empty
	number, _ := strconv.ParseUint(port, 10, 16)
	if address, _ := netip.ParseAddr(host); number == 0 || address.IsLoopback() || host == "localhost" {
		return sdk.Ports{}
	}
	return sdk.Ports{"keelson-metrics": {Protocol: sdk.TCP, Number: uint16(number), From: sdk.FromAnywhere}}
}

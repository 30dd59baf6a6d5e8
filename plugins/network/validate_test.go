package network

import (
	"fmt"
	"strings"
	"testing"
)

func TestMistakesAreNamed(t *testing.T) {
	const static = "[ethernet.eth0]\naddresses = ['192.168.1.10/24']\n"
	var tooMany strings.Builder
	for i := range maxLinks + 1 {
		fmt.Fprintf(&tooMany, "[ethernet.e%d]\n", i)
	}
	d := newDevice(t)
	d.Board.Node.Interface = "eth9"
	for _, c := range [][2]string{
		{"ethernet.eth0.addresses = ['192.168.1.10']", "is not an address with its prefix length"},
		{"ethernet.eth0.addresses = ['192.168.1.0/24']", "is not an address that a machine can have"},
		{"ethernet.eth0.addresses = ['192.168.1.255/24']", "is not an address that a machine can have"},
		{"ethernet.eth0.addresses = ['10.244.1.5/24']", "inside the cluster's own subnets"},
		{"ethernet.eth0.gateways = ['192.168.1.1']", "needs a static IPv4 address"},
		{static + "gateway = '192.168.1.1'", `did you mean "gateways"`},
		{static + "gateways = ['192.168.2.1']", "gateways.0: 192.168.2.1 is outside the subnet"},
		{static + "gateways = ['192.168.1.10']", "the link's own address"},
		{static + "gateways = ['192.168.1.1', '192.168.1.2']", "a second IPv4 gateway"},
		{static + "gateways = ['']", "must be the address of a router"},
		{static + "routes = [{to = '0.0.0.0/0'}]", "give its router in gateways"},
		{static + "routes = [{to = '10.1.2.3/8'}]", `did you mean "10.0.0.0/8"`},
		{static + "routes = [{via = '192.168.1.1'}]", "needs a subnet"},
		{static + "routes = [{to = '10.0.0.0/8', via = 'fe80::1'}]", "must be an IPv4 address"},
		{static + "dns = ['2001:db8::53']", "needs the link to have an IPv6 address"},
		{static + "search = ['a;b']", "is not a domain"},
		{static + "mtu = 100", "at least 576"},
		{static + "[bridge.br0]\nports = ['eth0']", "ethernet.eth0: is a port of bridge.br0"},
		{static + "[ethernet.eth1]\naddresses = ['192.168.1.10/16']", "an address of ethernet.eth0 too"},
		{"ethernet.a.match.mac = '52:54'", "is not a MAC address"},
		{"ethernet.a.match.name = 'eth[0'", "is not an interface's name"},
		{"ethernet.a.match.name = 'eth0'\nethernet.b.match.name = 'eth0'", "the same card as ethernet.a"},
		{"ethernet.a.match.driver = 'igb*'", "is not a driver's name"},
		{"[ethernet.a]\n[bridge.a]", "has the same name as bridge.a"},
		{"[bridge.'a b']", "needs a name of"},
		{"[bridge.cni0]", "a name that Kubernetes"},
		{"[bond.bond0]", "must name the bond's cards"},
		{"bond.a.ports = ['eth0']\nbridge.b.ports = ['eth0']", "eth0 is a port of bond.a already"},
		{"bond.a.ports = ['eth0', 'eth0']", "ports.1: eth0 is a port of bond.a already"},
		{"bridge.a.ports = ['a']", "a bridge cannot be built on bridge.a"},
		{"bridge.a.ports = ['eth9']", `set node.interface to "a"`},
		{"bridge.a.ports = ['w']\nwifi.w.ssid = 'x'", "a bridge cannot be built on wifi.w"},
		{"bridge.a.ports = ['v']\nvlan.v = {id = 7, parent = 'a'}", "bridge.a is itself built on this VLAN"},
		{"bond.a.ports = ['eth0']\nvlan.v = {id = 7, parent = 'eth0'}", "name the bond"},
		{"vlan.v = {id = 4095, parent = 'eth0'}", "from 1 to 4094"},
		{"vlan.v.id = 7", "vlan.v.parent: must be the name of"},
		{"vlan.v = {id = 7, parent = 'eth0'}\nvlan.w = {id = 7, parent = 'eth0'}", "is that of vlan.v too"},
		{"[wifi.wlan0]", "must be the network's name"},
		{"wifi.wlan0 = {ssid = 'x', password = 'hunter2'}", "8 to 63 characters"},
		{`wifi.wlan0 = {ssid = 'x', password = "hunter2\n[ipv4]"}`, "must be one line"},
		{"wifi.wlan0 = {ssid = 'x', password = 'hunter222', security = 'none'}", "is not used"},
		{"[mobile]", "must be the access point name"},
		{"mobile = {apn = 'x', pin = 'hunter2'}", "4 to 8 digits"},
		{"check_url = 'http://me:hunter2@example.com/'", "with no password"},
		{"undo_after = '1s'", "must be from 5s to 30m"},
		{tooMany.String(), "may have 128"},
	} {
		_, err := d.TryDescribe(c[0])
		if got := fmt.Sprint(err); !strings.Contains(got, c[1]) || strings.Contains(got, "hunter2") {
			t.Errorf("%.80s\ngave %q, want %q", c[0], got, c[1])
		}
	}
}

package network

import (
	"fmt"
	"net"
	"net/netip"
	"time"
)

// config has a table for each link, so that a drop-in can add to the board's. All of it is each node's own.
type config struct {
	Ethernet  map[string]ethernet `toml:"ethernet" local:"true" doc:"A table for each wired card. One that no table names uses DHCP."`
	Bond      map[string]bond     `toml:"bond" local:"true" doc:"A table for each bond of wired cards, under the name that its interface gets."`
	Bridge    map[string]bridge   `toml:"bridge" local:"true" doc:"A table for each bridge, under the name that its interface gets."`
	VLAN      map[string]vlan     `toml:"vlan" local:"true" doc:"A table for each VLAN, under the name that its interface gets."`
	WiFi      map[string]wifi     `toml:"wifi" local:"true" doc:"A table for each Wi-Fi card."`
	Mobile    *mobile             `toml:"mobile" local:"true" doc:"The mobile modem, which is always a backup link."`
	CheckURL  string              `toml:"check_url" local:"true" doc:"An http:// address that answers with status 204 or an empty page. Each link fetches it once a minute, and one that cannot gives way to one that can. Empty means that a link gives way only when it is down."`
	UndoAfter time.Duration       `toml:"undo_after" local:"true" doc:"How long a change may leave the device cut off before it is undone. With 0s every change is kept."`
}

func defaults() config {
	// Long enough for a switch port's spanning tree, and for DHCP after it.
	return config{UndoAfter: 90 * time.Second}
}

// addressing is what every kind of link has.
type addressing struct {
	Addresses []address    `toml:"addresses" doc:"Static addresses of either IP family, each with its prefix length, such as 192.168.1.10/24."`
	Gateways  []netip.Addr `toml:"gateways" doc:"The default gateway for the static addresses: at most one of each IP family."`
	Routes    []route      `toml:"routes" doc:"Further routes."`
	DNS       []netip.Addr `toml:"dns" doc:"Name servers, in place of those that DHCP gives."`
	Search    []string     `toml:"search" doc:"DNS search domains."`
	DHCP4     *bool        `toml:"dhcp4" doc:"Whether to get an IPv4 address by DHCP. By default a link does unless it has addresses."`
	DHCP6     *bool        `toml:"dhcp6" doc:"Whether to get an IPv6 address from the router or by DHCPv6. By default a link does unless it has addresses or is a backup."`
	MTU       uint16       `toml:"mtu" doc:"The largest packet in bytes. 0 leaves it to DHCP or the card."`
	Backup    bool         `toml:"backup" doc:"Whether the link only stands in for the others, as a mobile router does. It counts as metered, and never gives the node its address."`
}

type route struct {
	To  netip.Prefix `toml:"to" doc:"The subnet that the route leads to."`
	Via netip.Addr   `toml:"via" doc:"The router on this link. Empty means that the subnet is on the link itself."`
}

// match picks a card. With nothing set, that is the card with the table's name.
type match struct {
	Name   string     `toml:"name" doc:"The interface's name, in which * and ? are wildcards."`
	MAC    macAddress `toml:"mac" doc:"The card's own MAC address."`
	Driver string     `toml:"driver" doc:"The name of the card's kernel driver, such as igb."`
}

type ethernet struct {
	Match match `toml:"match" doc:"Which card this is: the first by name that fits all of these keys and no other table has. By default it is the one with the table's name."`
	addressing
}

type bond struct {
	Ports []string `toml:"ports" doc:"The wired cards, each by the name of its table or interface. The bond has the first one's MAC address."`
	Mode  string   `toml:"mode" enum:"active-backup,802.3ad,balance-xor,balance-rr,balance-tlb,balance-alb" doc:"How the cards share the traffic. The default is active-backup, which any switch can do, and prefers the first card."`
	addressing
}

type bridge struct {
	Ports []string `toml:"ports" doc:"The wired cards, bonds or VLANs, each by the name of its table or interface. The bridge has the first one's MAC address."`
	addressing
}

type vlan struct {
	ID     uint16 `toml:"id" doc:"The VLAN's tag, from 1 to 4094."`
	Parent string `toml:"parent" doc:"The wired card, bond or bridge that carries it, by the name of its table or interface."`
	addressing
}

type wifi struct {
	Match    match  `toml:"match" doc:"Which card this is, as for a wired one."`
	SSID     string `toml:"ssid" doc:"The network's name."`
	Security string `toml:"security" enum:"wpa2,wpa3,none" doc:"How the network is protected. The default is wpa2, which also joins one that offers both."`
	Password string `toml:"password" secret:"true" doc:"The network's password. It belongs in the device's own drop-in, and a build refuses it in the image."`
	Hidden   bool   `toml:"hidden" doc:"Whether the network keeps its name out of its beacons."`
	addressing
}

type mobile struct {
	APN      string `toml:"apn" doc:"The access point name that the carrier gives."`
	User     string `toml:"user" doc:"The user name, if the carrier wants one."`
	Password string `toml:"password" secret:"true" doc:"The password, if the carrier wants one. It belongs in the device's own drop-in."`
	PIN      string `toml:"pin" secret:"true" doc:"The SIM card's PIN, if it is locked. It belongs in the device's own drop-in."`
	Roaming  bool   `toml:"roaming" doc:"Whether the modem may use another carrier's network."`
}

// isSet ignores the MTU, which a port may have too.
func (a addressing) isSet() bool {
	asks := func(choice *bool) bool { return choice != nil && *choice }
	return len(a.Addresses)+len(a.Gateways)+len(a.Routes)+len(a.DNS)+len(a.Search) > 0 ||
		asks(a.DHCP4) || asks(a.DHCP6) || a.Backup
}

// automatic says whether the link asks the network for an address of the family.
func (a addressing) automatic(f family) bool {
	choice := a.DHCP4
	if f == ipv6 {
		choice = a.DHCP6
	}
	if choice != nil {
		return *choice
	}
	// A backup link with the only IPv6 route would carry traffic while the others work.
	return len(a.Addresses) == 0 && (f == ipv4 || !a.Backup)
}

func (a addressing) static(f family) (all []address) {
	for _, address := range a.Addresses {
		if familyOf(address.Addr()) == f {
			all = append(all, address)
		}
	}
	return all
}

func (a addressing) has(f family) bool { return a.automatic(f) || len(a.static(f)) > 0 }

type family string

const (
	ipv4 family = "IPv4"
	ipv6 family = "IPv6"
)

func familyOf(address netip.Addr) family {
	if address.Is4() {
		return ipv4
	}
	return ipv6
}

// address is an interface's address with the length of its subnet's prefix.
type address struct{ netip.Prefix }

func (a *address) UnmarshalText(text []byte) (err error) {
	if a.Prefix, err = netip.ParsePrefix(string(text)); err != nil {
		return fmt.Errorf(`%q is not an address with its prefix length, such as "192.168.1.10/24"`, text)
	}
	return nil
}

// macAddress is in lower case with colons, as the kernel writes it.
type macAddress string

func (m *macAddress) UnmarshalText(text []byte) error {
	parsed, err := net.ParseMAC(string(text))
	if err != nil || len(parsed) != 6 {
		return fmt.Errorf(`%q is not a MAC address, such as "52:54:00:ab:cd:ef"`, text)
	}
	*m = macAddress(parsed.String())
	return nil
}

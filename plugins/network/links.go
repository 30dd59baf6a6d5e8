package network

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// kind is a sort of link, by the name of its table.
type kind string

const (
	ethernetKind kind = "ethernet"
	bondKind     kind = "bond"
	bridgeKind   kind = "bridge"
	vlanKind     kind = "vlan"
	wifiKind     kind = "wifi"
)

// link is one table of the config.
type link struct {
	kind kind
	name string
	addressing
	match match
	// below names the link's ports, or a VLAN's parent.
	below []string
	// card is the one that the link was given, if it needs one. It has no name if none matches.
	card card
	// unlisted is a card that no table names.
	unlisted bool
}

type links []link

func (l link) needsCard() bool { return l.kind == ethernetKind || l.kind == wifiKind }

// iface is the name of the link's interface, or empty if it lacks its card.
func (l link) iface() string {
	if l.needsCard() {
		return l.card.name
	}
	return l.name
}

func (l link) String() string { return string(l.kind) + "." + l.name }

// links lists the tables in a fixed order. A port or parent that has none is the wired card of that name.
func (c config) links() (all links) {
	for name, table := range c.Ethernet {
		all = append(all, link{kind: ethernetKind, name: name, addressing: table.addressing, match: table.Match})
	}
	for name, table := range c.WiFi {
		all = append(all, link{kind: wifiKind, name: name, addressing: table.addressing, match: table.Match})
	}
	for name, table := range c.Bond {
		all = append(all, link{kind: bondKind, name: name, addressing: table.addressing, below: table.Ports})
	}
	for name, table := range c.Bridge {
		all = append(all, link{kind: bridgeKind, name: name, addressing: table.addressing, below: table.Ports})
	}
	for name, table := range c.VLAN {
		all = append(all, link{kind: vlanKind, name: name, addressing: table.addressing, below: []string{table.Parent}})
	}
	for _, upper := range slices.Clone(all) {
		for _, name := range upper.below {
			if _, listed := all.named(name); !listed && linkName.MatchString(name) {
				all = append(all, link{kind: ethernetKind, name: name})
			}
		}
	}
	slices.SortFunc(all, func(a, b link) int { return strings.Compare(a.String(), b.String()) })
	return all
}

func (all links) find(wanted func(link) bool) (link, bool) {
	if i := slices.IndexFunc(all, wanted); i >= 0 {
		return all[i], true
	}
	return link{}, false
}

func (all links) named(name string) (link, bool) {
	return all.find(func(l link) bool { return l.name == name })
}

// controller returns the bond or bridge that the link is a port of.
func (all links) controller(port link) (link, bool) {
	return all.find(func(l link) bool {
		return l.kind != vlanKind && !port.unlisted && slices.Contains(l.below, port.name)
	})
}

// mac is that of the first card below the link. With it, DHCP reservations and {mac} in the node's name hold.
func (all links) mac(l link) macAddress {
	mac := l.card.mac
	for _, name := range l.below {
		lower, _ := all.named(name)
		mac = cmp.Or(mac, all.mac(lower))
	}
	return mac
}

// withCards gives each table its card, and adds a link for each wired card that is left. Tables that mean
// one card choose first, so that a wildcard does not take it.
func (all links) withCards(cards []card) links {
	all, free := slices.Clone(all), map[string]card{}
	for _, c := range cards {
		free[c.name] = c
	}
	for _, exact := range []bool{true, false} {
		for i, l := range all {
			wanted := cmp.Or(l.match, match{Name: l.name})
			if !l.needsCard() || wanted.isExact() != exact {
				continue
			}
			for _, name := range slices.Sorted(maps.Keys(free)) {
				if free[name].kind == l.kind && wanted.fits(free[name]) {
					all[i].card = free[name]
					delete(free, name)
					break
				}
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(free)) {
		if free[name].usesDHCP() {
			all = append(all, link{kind: ethernetKind, name: name, card: free[name], unlisted: true})
		}
	}
	return all
}

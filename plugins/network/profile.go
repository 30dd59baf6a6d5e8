package network

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

const (
	// These are above NetworkManager's own for every kind of link, so the routes and name servers come last.
	backupMetric, mobileMetric, backupDNSPriority = "1000", "1100", "200"
	// forever is NetworkManager's word for no time limit.
	forever = math.MaxInt32
)

// profile is a NetworkManager connection. Each interface has exactly one, so NetworkManager never has to choose.
type profile struct {
	id string
	// iface is empty for the modem.
	iface   string
	content []byte
}

func newProfile(id, connectionType, iface string) *keyfile {
	k := &keyfile{}
	k.section("connection")
	k.set("id", id)
	k.set("type", connectionType)
	k.set("interface-name", iface)
	k.set("autoconnect-retries", "0") // for ever
	return k
}

// obstacle says why the link can have no profile yet, or is empty.
func (c config) obstacle(all links, l link) string {
	switch table := c.WiFi[l.name]; {
	case l.iface() == "":
		return "no card matches it: plug the card in, add its driver, or correct the table"
	case l.kind == wifiKind && table.Security != "none" && table.Password == "":
		return "it has no password: set that in this device's drop-in"
	case l.kind == vlanKind:
		if parent, _ := all.named(l.below[0]); parent.iface() == "" {
			return "no card matches its parent"
		}
	}
	return ""
}

func (c config) profile(all links, l link) profile {
	id := "keelson-" + string(l.kind) + "-" + l.iface()
	k := newProfile(id, string(l.kind), l.iface())
	controller, isPort := all.controller(l)
	// These are the older names of "controller" and "port-type", which every version reads.
	k.set("master", controller.name)
	k.set("slave-type", string(controller.kind))
	if l.kind == bondKind || l.kind == bridgeKind {
		k.set("autoconnect-slaves", "1")
	}
	if l.Backup {
		k.set("metered", "1")
	}
	if l.kind == wifiKind {
		c.WiFi[l.name].write(k)
	} else {
		c.writeWired(k, all, l)
	}
	if !isPort {
		l.writeIP(k, ipv4, backupMetric)
		l.writeIP(k, ipv6, backupMetric)
	}
	return profile{id: id, iface: l.iface(), content: k.bytes()}
}

func (c config) writeWired(k *keyfile, all links, l link) {
	k.section("ethernet")
	l.writeMTU(k)
	var first link
	if len(l.below) > 0 {
		first, _ = all.named(l.below[0])
	}
	switch l.kind {
	case bondKind:
		k.set("cloned-mac-address", string(all.mac(l)))
		mode := cmp.Or(c.Bond[l.name].Mode, "active-backup")
		k.section("bond")
		k.set("mode", mode)
		k.set("miimon", "100")
		if mode == "active-backup" {
			k.set("primary", first.iface())
		}
	case bridgeKind:
		// Left to itself, a bridge takes the lowest address among its ports, as machines come and go.
		k.set("cloned-mac-address", string(all.mac(l)))
		k.section("bridge")
		// A switch may shut a port on which it hears spanning tree, which only a second way out needs.
		k.set("stp", strconv.FormatBool(len(l.below) > 1))
	case vlanKind:
		k.section("vlan")
		k.set("id", fmt.Sprint(c.VLAN[l.name].ID))
		k.set("parent", first.iface())
	}
}

func (a addressing) writeMTU(k *keyfile) {
	if a.MTU != 0 {
		k.set("mtu", fmt.Sprint(a.MTU))
	}
}

func (w wifi) write(k *keyfile) {
	k.section("wifi")
	k.set("ssid", list([]byte(w.SSID))) // as text, a name of digits and semicolons would be misread
	k.set("hidden", strconv.FormatBool(w.Hidden))
	k.set("powersave", "2") // off, since a card that sleeps is slow to answer
	w.writeMTU(k)
	if w.Security == "none" {
		return
	}
	k.section("wifi-security")
	if w.Security == "wpa3" {
		k.set("key-mgmt", "sae")
	} else {
		k.set("key-mgmt", "wpa-psk")
	}
	k.set("psk", w.Password)
}

func (m mobile) profile() profile {
	const id = "keelson-mobile"
	k := newProfile(id, "gsm", "")
	k.set("metered", "1")
	k.section("gsm")
	k.set("apn", m.APN)
	k.set("home-only", strconv.FormatBool(!m.Roaming))
	k.set("username", m.User)
	k.set("password", m.Password)
	k.set("pin", m.PIN)
	if m.Password == "" {
		k.set("password-flags", "4") // not required, or NetworkManager would wait for someone to type it
	}
	addressing{Backup: true}.writeIP(k, ipv4, mobileMetric)
	addressing{Backup: true}.writeIP(k, ipv6, mobileMetric)
	return profile{id: id, content: k.bytes()}
}

// writeIP adds one IP family's section. The metric is for a backup link.
func (a addressing) writeIP(k *keyfile, f family, metric string) {
	k.section(strings.ToLower(string(f)))
	switch {
	case a.automatic(f):
		a.writeAutomatic(k, f)
	case a.has(f):
		k.set("method", "manual")
	default:
		k.set("method", "disabled")
		return
	}
	for i, own := range a.static(f) {
		k.set(fmt.Sprint("address", i+1), own.String())
	}
	for _, gateway := range inFamily(f, a.Gateways) {
		k.set("gateway", gateway.String())
	}
	routes := slices.DeleteFunc(slices.Clone(a.Routes), func(r route) bool { return familyOf(r.To.Addr()) != f })
	for i, r := range routes {
		text := r.To.String()
		if r.Via.IsValid() {
			text += "," + r.Via.String()
		}
		k.set(fmt.Sprint("route", i+1), text)
	}
	k.set("dns", list(inFamily(f, a.DNS)))
	k.set("dns-search", list(a.Search))
	if a.Backup {
		k.set("route-metric", metric)
		k.set("dns-priority", backupDNSPriority)
	}
}

// writeAutomatic asks as the image's own DHCP client does, so that the device keeps its addresses.
func (a addressing) writeAutomatic(k *keyfile, f family) {
	k.set("method", "auto")
	k.set("ignore-auto-dns", strconv.FormatBool(len(a.DNS) > 0))
	if f == ipv4 {
		k.set("dhcp-client-id", "mac")
		k.set("dhcp-timeout", fmt.Sprint(forever))
		return
	}
	k.set("addr-gen-mode", "eui64")
	k.set("ip6-privacy", "0")
	k.set("ra-timeout", fmt.Sprint(forever))
}

func inFamily(f family, all []netip.Addr) []netip.Addr {
	return slices.DeleteFunc(slices.Clone(all), func(a netip.Addr) bool { return familyOf(a) != f })
}

package network

import (
	"encoding/binary"
	"net/netip"
	"regexp"
	"slices"
)

var domainName = regexp.MustCompile(`^\w[\w.-]{0,252}$`)

func (a addressing) validate(r report) {
	for i, own := range a.Addresses {
		if !isUnicast(own.Addr()) || own.Bits() == 0 || own.isEdgeOfSubnet() {
			r.at("addresses", i).fail("%s is not an address that a machine can have", own)
		}
	}
	for i, gateway := range a.Gateways {
		sameFamily := func(other netip.Addr) bool { return familyOf(other) == familyOf(gateway) }
		switch at := r.at("gateways", i); {
		case slices.ContainsFunc(a.Gateways[:i], sameFamily):
			at.fail("is a second %s gateway, and a link has one", familyOf(gateway))
		case gateway.IsValid() && len(a.static(familyOf(gateway))) == 0:
			at.fail("needs a static %s address in addresses", familyOf(gateway))
		default:
			a.validateRouter(at, gateway)
		}
	}
	for i, route := range a.Routes {
		a.validateRoute(r.at("routes", i), route)
	}
	for i, server := range a.DNS {
		if !isUnicast(server) && !server.IsLoopback() {
			r.at("dns", i).fail("must be the address of a name server")
		} else if !a.has(familyOf(server)) {
			r.at("dns", i).fail("needs the link to have an %s address", familyOf(server))
		}
	}
	for i, domain := range a.Search {
		if !domainName.MatchString(domain) {
			r.at("search", i).fail(`%q is not a domain, such as "example.com"`, domain)
		} else if !a.has(ipv4) && !a.has(ipv6) {
			r.at("search", i).fail("needs the link to have an address")
		}
	}
	if a.MTU != 0 && (a.MTU < 576 || (a.MTU < 1280 && len(a.static(ipv6)) > 0)) {
		r.in("mtu").fail("must be at least 576, or 1280 with IPv6")
	}
}

func (a addressing) validateRoute(r report, route route) {
	switch f := familyOf(route.To.Addr()); {
	case !route.To.IsValid():
		r.fail(`needs a subnet, such as to = "10.0.0.0/8"`)
	case route.To.Bits() == 0:
		r.in("to").fail("is the default route: give its router in gateways")
	case route.To != route.To.Masked():
		r.in("to").fail("%s is an address within a subnet; did you mean %q?", route.To, route.To.Masked())
	case !a.has(f):
		r.in("to").fail("needs the link to have an %s address", f)
	case !route.Via.IsValid():
	case familyOf(route.Via) != f:
		r.in("via").fail("must be an %s address, as the subnet is", f)
	default:
		a.validateRouter(r.in("via"), route.Via)
	}
}

// validateRouter catches the commonest slip, a wrong digit in the address or in the router's.
func (a addressing) validateRouter(r report, router netip.Addr) {
	own := a.static(familyOf(router))
	onLink := slices.ContainsFunc(own, func(own address) bool { return own.Contains(router) || own.IsSingleIP() })
	switch {
	case !isUnicast(router):
		r.fail("must be the address of a router")
	case slices.ContainsFunc(own, func(own address) bool { return own.Addr() == router }):
		r.fail("%s is the link's own address", router)
	case !onLink && !router.IsLinkLocalUnicast() && !a.automatic(familyOf(router)):
		r.fail("%s is outside the subnet of the link's address %s: correct one of them", router, own[0])
	}
}

func isUnicast(a netip.Addr) bool {
	return (a.IsGlobalUnicast() || a.IsLinkLocalUnicast()) && !a.Is4In6() && a.Zone() == ""
}

// isEdgeOfSubnet says whether this is an IPv4 subnet's own or its broadcast address.
func (a address) isEdgeOfSubnet() bool {
	if !a.Addr().Is4() || a.Bits() > 30 {
		return false
	}
	hostBits := ^uint32(0) >> a.Bits()
	host := binary.BigEndian.Uint32(a.Addr().AsSlice()) & hostBits
	return host == 0 || host == hostBits
}

package node

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"keelson.dev/keelson/plugins/internal/backuplinks"
)

const loopbackName = "lo"

// network is a network namespace's links, addresses and routes.
type network struct{ *netlink.Handle }

// link is an interface with the addresses that a node could use.
type link struct {
	*netlink.LinkAttrs
	kind      string
	addresses []netip.Addr
	// subnets are those of the addresses.
	subnets []netip.Prefix
	// defaultRoute says that the best one leaves by this link.
	defaultRoute bool
}

func (l link) loopback() bool { return l.Flags&net.FlagLoopback != 0 }

// links lists the interfaces, the one with the best default route first.
// The routes of the backup links do not count.
func (n network) links(family int, backups ...string) ([]link, error) {
	found, err := n.LinkList()
	if err != nil {
		return nil, fmt.Errorf("list the network interfaces: %w", err)
	}
	addresses, err := n.AddrList(nil, family)
	if err != nil {
		return nil, fmt.Errorf("list the addresses: %w", err)
	}
	var ignored []int
	for _, l := range found {
		if backuplinks.Patterns(backups).Match(l.Attrs().Name) {
			ignored = append(ignored, l.Attrs().Index)
		}
	}
	routed, err := n.defaultRouteLink(family, ignored...)
	if err != nil {
		return nil, err
	}
	var links []link
	for _, l := range found {
		next := link{LinkAttrs: l.Attrs(), kind: l.Type(), defaultRoute: l.Attrs().Index == routed}
		for _, address := range usableAddresses(l.Attrs(), addresses) {
			next.addresses, next.subnets = append(next.addresses, address.Addr()), append(next.subnets, address.Masked())
		}
		if next.defaultRoute {
			links = slices.Insert(links, 0, next)
		} else {
			links = append(links, next)
		}
	}
	return links, nil
}

func usableAddresses(link *netlink.LinkAttrs, addresses []netlink.Addr) []netip.Prefix {
	if link.Flags&net.FlagUp == 0 {
		return nil
	}
	// For IPv6, "secondary" means a temporary address.
	const unfit = unix.IFA_F_SECONDARY | unix.IFA_F_TENTATIVE | unix.IFA_F_DADFAILED
	var usable []netip.Prefix
	for _, address := range addresses {
		ip, _ := netip.AddrFromSlice(address.IP)
		// A floating address is added as deprecated, so that nobody takes it for the node's own.
		floating := address.Flags&unix.IFA_F_DEPRECATED != 0 && ip.Unmap().Is4()
		if address.LinkIndex == link.Index && address.Flags&unfit == 0 && !floating && ip.IsGlobalUnicast() {
			bits, _ := address.Mask.Size()
			usable = append(usable, netip.PrefixFrom(ip.Unmap(), bits))
		}
	}
	return usable
}

// defaultRouteLink returns the index of the best default route's link, or 0.
func (n network) defaultRouteLink(family int, ignoredLinks ...int) (int, error) {
	routes, err := n.routes(family)
	if err != nil {
		return 0, err
	}
	routes = slices.DeleteFunc(routes, func(route netlink.Route) bool {
		return route.Type != unix.RTN_UNICAST || prefixOf(route.Dst).Bits() > 0 ||
			slices.Contains(ignoredLinks, route.LinkIndex)
	})
	if len(routes) == 0 {
		return 0, nil
	}
	best := slices.MinFunc(routes, func(a, b netlink.Route) int { return cmp.Compare(a.Priority, b.Priority) })
	if len(best.MultiPath) > 0 {
		return best.MultiPath[0].LinkIndex, nil
	}
	return best.LinkIndex, nil
}

func (n network) routes(family int) ([]netlink.Route, error) {
	routes, err := n.RouteList(nil, family)
	if err != nil {
		return nil, fmt.Errorf("list the routes: %w", err)
	}
	return routes, nil
}

func (n network) changeRoutes(add, remove []netlink.Route) error {
	for _, route := range remove {
		route.Flags = 0 // the kernel refuses its own "linkdown" flag
		if err := n.RouteDel(&route); err != nil {
			return fmt.Errorf("remove the route to %s: %w", route.Dst, err)
		}
	}
	for _, route := range add {
		if err := n.RouteReplace(&route); err != nil && route.Gw != nil {
			return fmt.Errorf("add a route to %s, by way of %s: %w", route.Dst, route.Gw, err)
		} else if err != nil {
			return fmt.Errorf("add a route to %s: %w", route.Dst, err)
		}
	}
	return nil
}

func (n network) addToLoopback(address netip.Addr) error {
	lo, err := n.LinkByName(loopbackName)
	if err == nil {
		err = n.AddrAdd(lo, hostAddress(address))
	}
	if err != nil && !errors.Is(err, unix.EEXIST) {
		return fmt.Errorf("add the address %s to lo: %w", address, err)
	}
	return n.LinkSetUp(lo)
}

func (n network) removeFromLoopback(address netip.Addr) error {
	lo, err := n.LinkByName(loopbackName)
	if err == nil {
		err = n.AddrDel(lo, hostAddress(address))
	}
	if err != nil {
		return fmt.Errorf("remove the address %s from lo: %w", address, err)
	}
	return nil
}

func hostAddress(address netip.Addr) *netlink.Addr {
	added := &netlink.Addr{IPNet: ipNet(netip.PrefixFrom(address, address.BitLen()))}
	if address.Is6() {
		added.Flags = unix.IFA_F_NODAD // or it is tentative at first
	}
	return added
}

func familyOf(subnet netip.Prefix) int {
	if subnet.Addr().Is6() {
		return netlink.FAMILY_V6
	}
	return netlink.FAMILY_V4
}

func ipNet(prefix netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: prefix.Addr().AsSlice(), Mask: net.CIDRMask(prefix.Bits(), prefix.Addr().BitLen())}
}

// prefixOf returns an invalid prefix for nil.
func prefixOf(subnet *net.IPNet) netip.Prefix {
	prefix, _ := netip.ParsePrefix(subnet.String())
	return prefix
}

package network

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"keelson.dev/keelson/plugins/internal/backuplinks"
)

// kernel is the network as the kernel has it.
type kernel interface {
	// interfaces lists them all.
	interfaces() ([]iface, error)
	// reach sends a few packets to the device's neighbours, and takes up to a second.
	reach(ctx context.Context, q question) (reach, error)
}

// question says whom to ask.
type question struct {
	uplinks  []string
	backups  backuplinks.Patterns
	families []family
	// also are asked if they are on a link, though the kernel may not know them.
	also []netip.Addr
}

// iface is a network interface as it is now.
type iface struct {
	name  string
	index int
	// running is up with a carrier, and direct has no neighbours but its far end.
	running, direct bool
	isPort          bool
	// addresses leaves out IPv6's link-local ones, and any that another machine has.
	addresses []netip.Prefix
	defaults  []defaultRoute
}

type defaultRoute struct {
	family family
	// gateway is not valid on a direct link.
	gateway netip.Addr
	metric  int
}

type netlinkKernel struct{}

func (netlinkKernel) interfaces() (all []iface, err error) {
	links, err := netlink.LinkList()
	if err != nil {
		return nil, fmt.Errorf("list the network interfaces: %w", err)
	}
	addresses, err := netlink.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return nil, fmt.Errorf("list the addresses: %w", err)
	}
	routes, err := netlink.RouteList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return nil, fmt.Errorf("list the routes: %w", err)
	}
	for _, link := range links {
		attrs := link.Attrs()
		all = append(all, iface{
			name: attrs.Name, index: attrs.Index, isPort: attrs.MasterIndex != 0,
			running: attrs.Flags&net.FlagRunning != 0, direct: attrs.RawFlags&(unix.IFF_NOARP|unix.IFF_POINTOPOINT) != 0,
			addresses: addressesOn(attrs.Index, addresses), defaults: defaultRoutesOn(attrs.Index, routes),
		})
	}
	return all, nil
}

func addressesOn(index int, all []netlink.Addr) (found []netip.Prefix) {
	for _, a := range all {
		ip := addressOf(a.IP)
		if a.LinkIndex == index && a.Flags&unix.IFA_F_DADFAILED == 0 && (ip.Is4() || ip.IsGlobalUnicast()) {
			bits, _ := a.Mask.Size()
			found = append(found, netip.PrefixFrom(ip, bits))
		}
	}
	return found
}

func defaultRoutesOn(index int, all []netlink.Route) (found []defaultRoute) {
	for _, r := range all {
		if r.Dst == nil || r.Type != unix.RTN_UNICAST {
			continue
		}
		if bits, _ := r.Dst.Mask.Size(); bits > 0 {
			continue
		}
		for _, hop := range append(slices.Clone(r.MultiPath), &netlink.NexthopInfo{LinkIndex: r.LinkIndex, Gw: r.Gw}) {
			if hop.LinkIndex == index {
				found = append(found, defaultRoute{familyOf(addressOf(r.Dst.IP)), addressOf(hop.Gw), r.Priority})
			}
		}
	}
	return found
}

func addressOf(ip net.IP) netip.Addr {
	address, _ := netip.AddrFromSlice(ip)
	return address.Unmap()
}

package network

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/vishvananda/netlink"
)

const (
	// maxAsked bounds the machines that are asked on one link. One answer is enough.
	maxAsked  = 16
	pingLimit = 700 * time.Millisecond
)

// neighbour is a machine to ask.
type neighbour struct {
	machine
	on iface
}

// reach goes by ARP and neighbour discovery, which no firewall turns off. A ping has the kernel ask.
func (k netlinkKernel) reach(ctx context.Context, q question) (reach, error) {
	interfaces, err := k.interfaces()
	if err != nil {
		return nil, err
	}
	table, err := netlink.NeighList(0, netlink.FAMILY_ALL)
	if err != nil {
		return nil, fmt.Errorf("list the neighbours: %w", err)
	}
	var (
		found reach
		asked []neighbour
	)
	for _, on := range interfaces {
		switch backup := q.backups.Match(on.name); {
		case backup && on.direct && len(on.defaults) > 0:
			found = append(found, machine{Gateway: true, Backup: true})
		case slices.Contains(q.uplinks, on.name) && !on.direct:
			asked = append(asked, q.neighboursOn(on, table)...)
		}
	}
	var pings sync.WaitGroup
	for i := range asked {
		asked[i].forget(table)
		pings.Go(func() { asked[i].Pings = asked[i].ping(ctx) })
	}
	pings.Wait()
	if table, err = netlink.NeighList(0, netlink.FAMILY_ALL); err != nil {
		return nil, fmt.Errorf("list the neighbours: %w", err)
	}
	for _, n := range asked {
		if n.MAC = n.macIn(table); n.MAC != "" && n.Gateway {
			found = slices.Insert(found, 0, n.machine)
		} else if n.MAC != "" {
			found = append(found, n.machine)
		}
	}
	return found, nil
}

// neighboursOn picks the link's gateways and, unless it is a backup, the machines that it is known to have.
func (q question) neighboursOn(on iface, table []netlink.Neigh) (picked []neighbour) {
	backup := q.backups.Match(on.name)
	pick := func(address netip.Addr, gateway bool) {
		again := slices.ContainsFunc(picked, func(n neighbour) bool { return n.Address == address })
		if address.IsValid() && slices.Contains(q.families, familyOf(address)) && !again && len(picked) < maxAsked {
			picked = append(picked, neighbour{machine{Address: address, Gateway: gateway, Backup: backup}, on})
		}
	}
	for _, route := range on.defaults {
		pick(route.gateway, true)
	}
	others := slices.Clone(q.also)
	for _, entry := range table {
		if entry.LinkIndex == on.index && len(entry.HardwareAddr) > 0 {
			others = append(others, addressOf(entry.IP))
		}
	}
	for _, address := range others {
		inSubnet := func(own netip.Prefix) bool { return own.Contains(address) && own.Addr() != address }
		if !backup && slices.ContainsFunc(on.addresses, inSubnet) {
			pick(address, false)
		}
	}
	return picked
}

func (n neighbour) entryIn(table []netlink.Neigh) (netlink.Neigh, bool) {
	for _, entry := range table {
		if entry.LinkIndex == n.on.index && addressOf(entry.IP) == n.Address {
			return entry, true
		}
	}
	return netlink.Neigh{}, false
}

// forget deletes what the kernel has learnt of the neighbour, so that an entry afterwards is proof of an answer.
func (n neighbour) forget(table []netlink.Neigh) {
	if entry, found := n.entryIn(table); found && entry.State&netlink.NUD_PERMANENT == 0 {
		_ = netlink.NeighDel(&entry) // it may have gone meanwhile
	}
}

func (n neighbour) ping(ctx context.Context) bool {
	// An echo request with its checksum, which for IPv6 the kernel fills in.
	protocol, request, replyType := "ip4:1", []byte{8, 0, 0xac, 0xba, 'K', 'E', 0, 0}, byte(0)
	if n.Address.Is6() {
		protocol, request, replyType = "ip6:58", []byte{128, 0, 0, 0, 'K', 'E', 0, 0}, 129
	}
	conn, err := net.DialIP(protocol, nil, &net.IPAddr{IP: n.Address.AsSlice(), Zone: fmt.Sprint(n.on.index)})
	if err != nil {
		return false
	}
	defer func() { _ = conn.Close() }()
	_ = conn.SetDeadline(time.Now().Add(pingLimit))
	_, err = conn.Write(request)
	for reply := make([]byte, 128); err == nil && ctx.Err() == nil; {
		if _, _, err = conn.ReadFrom(reply); err == nil && reply[0] == replyType {
			return true
		}
	}
	return false
}

// macIn is empty unless the neighbour has just answered.
func (n neighbour) macIn(table []netlink.Neigh) string {
	if entry, _ := n.entryIn(table); entry.State&netlink.NUD_REACHABLE != 0 || n.Pings {
		return entry.HardwareAddr.String()
	}
	return ""
}

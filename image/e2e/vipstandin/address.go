package main

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

type address struct {
	link netlink.Link
	addr *netlink.Addr
}

func openAddress(device, prefix string) (a address, err error) {
	if a.link, err = netlink.LinkByName(device); err != nil {
		return a, fmt.Errorf("interface %q: %w", device, err)
	}
	if a.addr, err = netlink.ParseAddr(prefix); err == nil {
		a.addr.ValidLft = math.MaxInt // with no preferred lifetime it is deprecated, as kube-vip's is
	}
	return a, err
}

func (a address) drop() { _ = netlink.AddrDel(a.link, a.addr) } // it need not be there

// announce has the address, and tells the network so with a gratuitous ARP.
func (a address) announce() error {
	if err := netlink.AddrReplace(a.link, a.addr); err != nil {
		return fmt.Errorf("add %s: %w", a.addr, err)
	}
	socket, err := unix.Socket(unix.AF_PACKET, unix.SOCK_DGRAM, 0)
	if err != nil {
		return fmt.Errorf("open a packet socket: %w", err)
	}
	defer func() { _ = unix.Close(socket) }()
	ip, everyone := []byte(a.addr.IP.To4()), [8]byte{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}
	request := []byte{0, 1, 8, 0, 6, 4, 0, 1} // Ethernet, IPv4, their lengths, "who has"
	packet := slices.Concat(request, []byte(a.link.Attrs().HardwareAddr), ip, make([]byte, 6), ip)
	arp := binary.NativeEndian.Uint16(binary.BigEndian.AppendUint16(nil, unix.ETH_P_ARP))
	return unix.Sendto(socket, packet, 0, &unix.SockaddrLinklayer{Protocol: arp, Ifindex: a.link.Attrs().Index, Halen: 6, Addr: everyone})
}

//go:build e2e

package main

import (
	"context"
	"encoding/binary"
	"fmt"
	"log"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"keelson.dev/keelson/sdk/private/retry"
)

const announceEvery = 3 * time.Second

type address struct {
	link netlink.Link
	addr *netlink.Addr
}

// openAddress takes the first of the masks, which is IPv4's.
func openAddress(device, ip, masks string, allowDown bool) (a address, err error) {
	if a.link, err = netlink.LinkByName(device); err != nil {
		return a, fmt.Errorf("interface %q: %w", device, err)
	}
	if state := a.link.Attrs().OperState; state != netlink.OperUp && state != netlink.OperUnknown && !allowDown {
		return a, fmt.Errorf("interface %s is not up", device)
	}
	mask, _, _ := strings.Cut(masks, ",")
	if a.addr, err = netlink.ParseAddr(ip + "/" + mask); err == nil {
		a.addr.ValidLft = math.MaxInt // with no preferred lifetime it is deprecated, as kube-vip's is
	}
	return a, err
}

func (a address) drop() { _ = netlink.AddrDel(a.link, a.addr) } // it need not be there

// keep announces the address until ctx ends. A link that is down does not end it.
func (a address) keep(ctx context.Context) {
	defer a.drop()
	for {
		if err := a.announce(); err != nil {
			log.Print(err)
		}
		if retry.Sleep(ctx, announceEvery) != nil {
			return
		}
	}
}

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
	return unix.Sendto(socket, packet, 0, &unix.SockaddrLinklayer{
		Protocol: arp, Ifindex: a.link.Attrs().Index, Halen: 6, Addr: everyone,
	})
}

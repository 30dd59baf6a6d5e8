package machine

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

const (
	bridgeName = "br0"
	portName   = "eth0"
	// dialLimit is for a node that drops packets: the kernel alone would try for two minutes.
	dialLimit = 30 * time.Second
)

// Gateway returns the bridge's address and subnet. It has no uplink and serves nothing.
func Gateway() netip.Prefix { return netip.MustParsePrefix("10.77.0.1/24") }

// joinSwitch moves this thread into the network namespace of a running
// sibling's supervisor, or into a new one with a bridge.
func (n Node) joinSwitch() error {
	siblings, err := os.ReadDir(filepath.Dir(n.Dir))
	if err != nil {
		return err
	}
	for _, sibling := range siblings {
		thread := Node{Dir: filepath.Join(filepath.Dir(n.Dir), sibling.Name())}.power().Switch
		namespace, err := os.Open(thread.path("ns/net"))
		if err != nil {
			continue
		}
		if thread.alive() {
			err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET)
			return errors.Join(os.NewSyscallError("setns", err), namespace.Close())
		}
		_ = namespace.Close()
	}
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		return fmt.Errorf("make a network namespace: %w", err)
	}
	// Without an address of its own, a bridge's changes as nodes come and go.
	bridge := &netlink.Bridge{LinkAttrs: linkAttrs(bridgeName)}
	bridge.HardwareAddr = hardwareAddress(Gateway().Addr())
	if err := netlink.LinkAdd(bridge); err != nil {
		return fmt.Errorf("make the lab's bridge: %w", err)
	}
	return raise(bridge, Gateway().Addr())
}

// plug joins the network namespace of pid to the bridge.
func (n Node) plug(pid int, up bool) error {
	bridge, err := netlink.LinkByName(bridgeName)
	if err := errors.Join(err, n.unplug()); err != nil {
		return fmt.Errorf("find the lab's bridge: %w", err)
	}
	cable := netlink.NewVeth(linkAttrs(n.cableName()))
	if cable.MasterIndex = bridge.Attrs().Index; up {
		cable.Flags = net.FlagUp
	}
	cable.PeerName, cable.PeerNamespace, cable.PeerHardwareAddr = portName, netlink.NsPid(pid), hardwareAddress(n.Address)
	if err := netlink.LinkAdd(cable); err != nil {
		return fmt.Errorf("plug %s into the bridge: %w", n.Name, err)
	}
	return nil
}

// plugTap returns the end of a cable for QEMU. The cable goes when the file is closed.
func (n Node) plugTap() (*os.File, error) {
	bridge, err := netlink.LinkByName(bridgeName)
	if err := errors.Join(err, n.unplug()); err != nil {
		return nil, fmt.Errorf("find the lab's bridge: %w", err)
	}
	tap := &netlink.Tuntap{
		LinkAttrs: linkAttrs(n.cableName()), Mode: netlink.TUNTAP_MODE_TAP,
		Flags: netlink.TUNTAP_NO_PI | netlink.TUNTAP_VNET_HDR, Queues: 1, NonPersist: true,
	}
	if err := netlink.LinkAdd(tap); err != nil {
		return nil, fmt.Errorf("make a tap device for %s, which needs /dev/net/tun: %w", n.Name, err)
	}
	if err := errors.Join(netlink.LinkSetMaster(tap, bridge), netlink.LinkSetUp(tap)); err != nil {
		return nil, errors.Join(fmt.Errorf("plug %s into the bridge: %w", n.Name, err), tap.Fds[0].Close())
	}
	return tap.Fds[0], nil
}

// SetLink raises or lowers the bridge's end of the node's cable.
func (n Node) SetLink(up bool) error {
	return n.onSwitch(func() error { return setLink(n.cableName(), up) })
}

// Dial connects to a TCP port of the node, from the bridge's address and over its cable.
func (n Node) Dial(ctx context.Context, port uint16) (conn *net.TCPConn, err error) {
	err = n.onSwitch(func() (err error) {
		// A socket stays in the namespace of the thread that made it.
		dialer := net.Dialer{Timeout: dialLimit}
		conn, err = dialer.DialTCP(ctx, "tcp4", netip.AddrPort{}, netip.AddrPortFrom(n.Address, port))
		return err
	})
	return conn, err
}

// onSwitch runs work on a thread in the bridge's network namespace.
func (n Node) onSwitch(work func() error) error {
	thread := n.power().Switch
	namespace, err := os.Open(thread.path("ns/net"))
	if err != nil || !thread.alive() {
		return fmt.Errorf("%s %w", n.Name, ErrNotRunning)
	}
	defer func() { _ = namespace.Close() }()
	return onOwnThread(func() error {
		if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET); err != nil {
			return os.NewSyscallError("setns", err)
		}
		return work()
	})
}

func setLink(name string, up bool) error {
	link, err := netlink.LinkByName(name)
	switch {
	case err != nil:
		return fmt.Errorf("find the link %s: %w", name, err)
	case up:
		return netlink.LinkSetUp(link)
	}
	return netlink.LinkSetDown(link)
}

func (n Node) isPlugged() bool {
	cable, err := netlink.LinkByName(n.cableName())
	return err == nil && cable.Attrs().Flags&net.FlagUp != 0
}

func (n Node) unplug() error {
	cable, err := netlink.LinkByName(n.cableName())
	if err == nil {
		err = netlink.LinkDel(cable)
	}
	if err == nil || errors.As(err, new(netlink.LinkNotFoundError)) || errors.Is(err, unix.ENODEV) {
		return nil
	}
	return fmt.Errorf("unplug %s: %w", n.Name, err)
}

// configurePort runs inside the node, and does what DHCP would on a device.
func (n Node) configurePort() error {
	loopback, loopbackErr := netlink.LinkByName("lo")
	port, portErr := netlink.LinkByName(portName)
	if err := errors.Join(loopbackErr, portErr); err != nil {
		return fmt.Errorf("find the node's interfaces: %w", err)
	}
	if err := netlink.LinkSetUp(loopback); err != nil || n.NoAddress {
		return err
	}
	if err := raise(port, n.Address); err != nil {
		return err
	}
	if err := netlink.RouteAdd(&netlink.Route{LinkIndex: port.Attrs().Index, Gw: Gateway().Addr().AsSlice()}); err != nil {
		return fmt.Errorf("add the default route: %w", err)
	}
	return nil
}

func raise(link netlink.Link, address netip.Addr) error {
	subnet := &net.IPNet{IP: address.AsSlice(), Mask: net.CIDRMask(Gateway().Bits(), address.BitLen())}
	if err := errors.Join(netlink.AddrAdd(link, &netlink.Addr{IPNet: subnet}), netlink.LinkSetUp(link)); err != nil {
		return fmt.Errorf("bring up %s: %w", link.Attrs().Name, err)
	}
	return nil
}

func linkAttrs(name string) netlink.LinkAttrs {
	attrs := netlink.NewLinkAttrs()
	attrs.Name = name
	return attrs
}

func (n Node) cableName() string { return fmt.Sprintf("node%d", n.Address.As4()[3]) }

func hardwareAddress(address netip.Addr) net.HardwareAddr {
	return append(net.HardwareAddr{0x02, 0x77}, address.AsSlice()...)
}

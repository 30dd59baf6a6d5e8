package kubevip

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
)

// network is the floating addresses on this node.
type network interface {
	floating() ([]netip.Addr, error)
	drop(netip.Addr) error
}

// addressCleaner removes the addresses that a killed kube-vip has left. Its next start drops
// only the API's address, may be minutes of back-off away, and meanwhile this
// node would answer ARP as well as the node that has taken over.
type addressCleaner struct {
	config config
	net    network
}

func (s addressCleaner) component() sdk.Component {
	return sdk.Component{
		Name: cleanupName, Roles: []sdk.Role{sdk.ControlPlane}, Needs: []string{sdk.Runtime},
		Apply: s.apply, Check: s.check,
	}
}

func (s addressCleaner) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	repairs, err := s.leftovers(ctx, host)
	return addonkit.Drift(repairs), err
}

func (s addressCleaner) apply(ctx context.Context, host *sdk.Host) error {
	return addonkit.FixAll(ctx, host, s.leftovers)
}

func (s addressCleaner) leftovers(ctx context.Context, host *sdk.Host) (repairs []addonkit.Repair, _ error) {
	if running, err := isRunning(ctx, host); running || err != nil {
		return nil, err
	}
	found, err := s.net.floating()
	for _, address := range found {
		if s.config.announces(address) {
			repairs = append(repairs, addonkit.Repair{
				Problem: fmt.Sprintf("%s has stopped, and left the address %s on this node", name, address),
				Fix:     func(context.Context) error { return s.net.drop(address) },
			})
		}
	}
	return repairs, err
}

func isRunning(ctx context.Context, host *sdk.Host) (bool, error) {
	running, err := host.Runtime.Running(ctx, namespace)
	return slices.ContainsFunc(running, func(c sdk.Container) bool { return c.Name == name }), err
}

// kernelNetwork is a network namespace.
type kernelNetwork struct{ *netlink.Handle }

// list recognises an address by how kube-vip adds it: deprecated, and with no subnet.
// That excludes the node's own, and kube-proxy's copies in IPVS mode.
func (n kernelNetwork) list() ([]netlink.Addr, error) {
	all, err := n.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return nil, fmt.Errorf("list the addresses: %w", err)
	}
	return slices.DeleteFunc(all, func(a netlink.Addr) bool {
		ones, bits := a.Mask.Size()
		return ones != bits || a.Flags&unix.IFA_F_DEPRECATED == 0
	}), nil
}

func (n kernelNetwork) floating() ([]netip.Addr, error) {
	all, err := n.list()
	var addresses []netip.Addr
	for _, found := range all {
		address, _ := netip.AddrFromSlice(found.IP) // the kernel's are valid
		addresses = append(addresses, address.Unmap())
	}
	return addresses, err
}

func (n kernelNetwork) drop(address netip.Addr) error {
	all, err := n.list()
	for _, found := range all {
		if !found.IP.Equal(address.AsSlice()) {
			continue
		}
		link := &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: found.LinkIndex}}
		if err := n.AddrDel(link, &netlink.Addr{IPNet: found.IPNet}); err != nil && !errors.Is(err, unix.EADDRNOTAVAIL) {
			return fmt.Errorf("remove the address %s: %w", address, err)
		}
	}
	return err
}

package proxy

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
)

const (
	bridgeName = "cni0"
	// addressLabel tells our address from others', so that an old one can be taken off.
	addressLabel = bridgeName + ":proxy"
)

// links is the part of netlink that the bridge's address takes.
type links interface {
	LinkByName(name string) (netlink.Link, error)
	AddrList(link netlink.Link, family int) ([]netlink.Addr, error)
	AddrReplace(link netlink.Link, address *netlink.Addr) error
	AddrDel(link netlink.Link, address *netlink.Addr) error
}

// bridge keeps one fixed address on the pod bridge, or none.
type bridge struct {
	links   links
	address netip.Addr
}

func (b bridge) component() sdk.Component {
	return sdk.Component{
		Name:   "proxy-address",
		Apply:  b.apply,
		Check:  b.check,
		Remove: addonkit.Cleanup(bridge{links: b.links}.apply),
	}
}

// read returns no link until the first pod has made the bridge.
func (b bridge) read() (netlink.Link, []netlink.Addr, error) {
	link, err := b.links.LinkByName(bridgeName)
	if _, absent := errors.AsType[netlink.LinkNotFoundError](err); absent {
		return nil, nil, nil
	} else if err != nil {
		return nil, nil, fmt.Errorf("find the pod bridge %s: %w", bridgeName, err)
	}
	addresses, err := b.links.AddrList(link, netlink.FAMILY_V4)
	return link, addresses, err
}

func (b bridge) isWanted(found netlink.Addr) bool { return found.IP.Equal(b.address.AsSlice()) }

func (b bridge) apply(context.Context, *sdk.Host) error {
	link, addresses, err := b.read()
	if link == nil || err != nil {
		return err
	}
	for _, found := range addresses {
		if found.Label == addressLabel && !b.isWanted(found) {
			if err := b.links.AddrDel(link, &found); err != nil {
				return fmt.Errorf("remove %s from %s: %w", found.IP, bridgeName, err)
			}
		}
	}
	if !b.address.IsValid() || slices.ContainsFunc(addresses, b.isWanted) {
		return nil
	}
	// With its scope left global it is listed after the pods' gateway. The bridge
	// plugin deletes every address that it finds before that one.
	wanted := netlink.Addr{IPNet: &net.IPNet{IP: b.address.AsSlice(), Mask: net.CIDRMask(32, 32)}, Label: addressLabel}
	if err := b.links.AddrReplace(link, &wanted); err != nil {
		return fmt.Errorf("add %s to %s: %w", b.address, bridgeName, err)
	}
	return nil
}

func (b bridge) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	if !b.address.IsValid() {
		return sdk.Ready(), nil
	}
	if err := host.Watch.Network(ctx); err != nil {
		return sdk.Status{}, err
	}
	link, addresses, err := b.read()
	switch {
	case err != nil:
		return sdk.Status{}, err
	case link == nil:
		return sdk.Ready().WithWarning("%s is not assigned yet: the bridge %s appears with the first pod",
			b.address, bridgeName), nil
	case !slices.ContainsFunc(addresses, b.isWanted):
		return sdk.Drifted("%s lacks the address %s", bridgeName, b.address), nil
	}
	return sdk.Ready(), nil
}

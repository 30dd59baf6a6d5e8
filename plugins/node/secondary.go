package node

import (
	"context"
	"net/netip"

	"keelson.dev/keelson/sdk"
)

// secondary chooses the node's address of the other IP family, in the same way. It is nil unless the cluster is
// dual-stack.
func (a *addresses) secondary() *addresses {
	cluster := a.board.Cluster
	if !cluster.SecondaryPodSubnet.IsValid() {
		return nil
	}
	other := &addresses{
		net: a.net, board: a.board, config: a.config,
		name: "node-secondary-address", lastFile: sdk.RunDir + "/node/secondary-address.json",
	}
	other.board.Cluster.PodSubnet = cluster.SecondaryPodSubnet
	other.board.Cluster.ServiceSubnet = cluster.SecondaryServiceSubnet
	a.fallBackInOwnFamily()
	other.fallBackInOwnFamily()
	return other
}

// fallBackInOwnFamily finds a fallback address for the family that fallback_address is not of.
func (a *addresses) fallBackInOwnFamily() {
	given, err := netip.ParseAddr(a.config.FallbackAddress)
	switch is6 := a.board.Cluster.PodSubnet.Addr().Is6(); {
	case err != nil || given.Is6() == is6:
	case is6:
		a.config.FallbackAddress = "2001:2::1" // also from a range kept for benchmarks
	default:
		a.config.FallbackAddress = defaults().FallbackAddress
	}
}

// ownAddress returns the node's address in the subnet's family, or the zero address.
func ownAddress(ctx context.Context, host *sdk.Host, subnet netip.Prefix) (netip.Addr, error) {
	all, err := host.NodeAddresses(ctx)
	return inFamilyOf(subnet, all), err
}

// inFamilyOf returns the first such address, or the zero address.
func inFamilyOf(subnet netip.Prefix, all []netip.Addr) netip.Addr {
	for _, address := range all {
		if address.Is6() == subnet.Addr().Is6() {
			return address
		}
	}
	return netip.Addr{}
}

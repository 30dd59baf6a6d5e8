package sdk

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// OutputNodeSecondaryAddress is an output of [Identity] in a dual-stack cluster. See [Host.NodeAddresses].
const OutputNodeSecondaryAddress = "secondary-address"

// Subnets is one subnet or, in a dual-stack cluster, one of each IP family, with the primary one first.
type Subnets []netip.Prefix

// PodSubnets contain the addresses of all nodes' pods.
func (c ClusterConfig) PodSubnets() Subnets { return subnetsOf(c.PodSubnet, c.SecondaryPodSubnet) }

// ServiceSubnets contain the Services' cluster IPs.
func (c ClusterConfig) ServiceSubnets() Subnets {
	return subnetsOf(c.ServiceSubnet, c.SecondaryServiceSubnet)
}

func subnetsOf(primary, secondary netip.Prefix) Subnets {
	if secondary.IsValid() {
		return Subnets{primary, secondary}
	}
	return Subnets{primary}
}

// Contains reports whether the address is in one of the subnets.
func (s Subnets) Contains(address netip.Addr) bool {
	return slices.ContainsFunc(s, func(subnet netip.Prefix) bool { return subnet.Contains(address) })
}

// String joins the subnets with a comma, as Kubernetes's flags take them.
func (s Subnets) String() string { return commaSeparated(s) }

// Addresses are a node's own: one or, in a dual-stack cluster, one of each IP family, with the primary one first.
type Addresses []netip.Addr

// String joins the addresses with a comma, as the kubelet's --node-ip takes them.
func (a Addresses) String() string { return commaSeparated(a) }

func commaSeparated[T interface {
	fmt.Stringer
	IsValid() bool
}](values []T) string {
	var texts []string
	for _, value := range values {
		if value.IsValid() {
			texts = append(texts, value.String())
		}
	}
	return strings.Join(texts, ",")
}

// NodeAddresses returns this node's addresses. It fails until [Identity] has been ready.
func (h *Host) NodeAddresses(ctx context.Context) (Addresses, error) {
	node, err := h.Facts.Node(ctx)
	if err != nil {
		return nil, err
	}
	text, err := h.Facts.Output(ctx, Identity, OutputNodeSecondaryAddress)
	if err != nil {
		return Addresses{node.Address}, IgnoreNotFound(err)
	}
	secondary, err := netip.ParseAddr(text)
	if err != nil {
		return nil, fmt.Errorf("the provider of %q published a bad address: %w", Identity, err)
	}
	return Addresses{node.Address, secondary}, nil
}

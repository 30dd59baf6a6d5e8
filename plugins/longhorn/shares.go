package longhorn

import (
	"context"
	"math/big"
	"net/netip"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/cni"
)

const (
	sharePolicyName = "keelson-longhorn-shares"
	nfsPort         = 2049
	// enforcerLabel is on the Nodes that leave NetworkPolicy to no other enforcer than Keelson's.
	enforcerLabel = "keelson.dev/network-policy"
	// maxPodRanges keeps the policy small in a huge subnet. The cluster hands out its lowest ranges first.
	maxPodRanges = 1024
)

// sharePolicy keeps other pods from the NFS servers of ReadWriteMany volumes, which trust any client.
// Nodes mount those from the host's network. It names none, so that one may join, or change its
// address, while nothing is applied.
func sharePolicy(subnet netip.Prefix, given []netip.Prefix) sdk.Object {
	everywhere := netip.PrefixFrom(subnet.Addr(), 0).Masked()
	nodes := []any{sdk.Object{"ipBlock": sdk.Object{"cidr": everywhere.String(), "except": []any{subnet.String()}}}}
	for _, pods := range podRanges(subnet, given) {
		// flannel's interface has the first address, and the bridge the second. No pod gets either.
		own := netip.PrefixFrom(pods.Addr(), pods.Addr().BitLen()-1)
		nodes = append(nodes, sdk.Object{"ipBlock": sdk.Object{"cidr": own.String()}})
	}
	servers := sdk.Object{"matchLabels": sdk.Object{group + "/component": "share-manager"}}
	toNFS := sdk.Object{"from": nodes, "ports": []any{sdk.Object{"protocol": "TCP", "port": nfsPort}}}
	return policy(sharePolicyName, servers, fromLonghorn(), toNFS)
}

// podRanges adds to the ranges that nodes were given those that later ones will get.
func podRanges(subnet netip.Prefix, given []netip.Prefix) []netip.Prefix {
	bits := 24
	if len(given) > 0 {
		bits = slices.MinFunc(given, func(a, b netip.Prefix) int { return a.Bits() - b.Bits() }).Bits()
	} else if subnet.Addr().Is6() {
		bits = 64
	}
	var ranges []netip.Prefix
	for at := subnet.Addr(); subnet.Contains(at) && len(ranges) < maxPodRanges; {
		pods := netip.PrefixFrom(at, bits)
		ranges, at = append(ranges, pods), addressAfter(pods)
	}
	ranges = append(ranges, given...)
	slices.SortFunc(ranges, func(a, b netip.Prefix) int { return a.Addr().Compare(b.Addr()) })
	return slices.CompactFunc(ranges, func(a, b netip.Prefix) bool { return a.Addr() == b.Addr() })
}

// addressAfter is not valid at the end of the address space.
func addressAfter(block netip.Prefix) netip.Addr {
	bytes, size := block.Addr().AsSlice(), big.NewInt(1)
	size.Lsh(size, uint(block.Addr().BitLen()-block.Bits()))
	hostBits := size.Sub(size, big.NewInt(1))
	last, _ := netip.AddrFromSlice(hostBits.Or(hostBits, new(big.Int).SetBytes(bytes)).FillBytes(bytes))
	return last.Next()
}

func givenRanges(nodes []sdk.Object) []netip.Prefix {
	var given []netip.Prefix
	for _, node := range nodes {
		if pods, err := netip.ParsePrefix(node.String("spec", "podCIDR")); err == nil {
			given = append(given, pods.Masked())
		}
	}
	return given
}

// sharePolicyIsSafe says whether the policy is sure to admit the nodes. Another pod network may give a node
// any address among the pods', and another enforcer need not match an ipBlock against a node.
func sharePolicyIsSafe(ctx context.Context, host *sdk.Host) (bool, error) {
	network, err := sdk.Contributed[cni.Choice](ctx, host, sdk.PodNetwork)
	if err != nil || (!network.NeedsOneLink() && network.Provider != "flannel") {
		return false, err
	}
	if foreign, err := foreignConfigFirst(ctx, host); foreign || err != nil {
		return false, err
	}
	nodes, err := host.Kube.List(ctx, addonkit.Nodes())
	return slices.ContainsFunc(nodes, func(node sdk.Object) bool {
		return node.String("metadata", "labels", enforcerLabel) != ""
	}), err
}

// foreignConfigFirst finds a pod network that a board has brought without turning the bridge off.
func foreignConfigFirst(ctx context.Context, host *sdk.Host) (bool, error) {
	folders, err := cni.EngineFolders(ctx, host)
	if err != nil {
		return false, err
	}
	configs, err := folders.Configs(ctx, host)
	for _, config := range configs {
		if !strings.Contains(config, "multus") { // which delegates to the next
			return !strings.Contains(config, "keelson") && !strings.Contains(config, "flannel"), err
		}
	}
	return false, err
}

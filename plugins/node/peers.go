package node

import (
	"context"
	"fmt"
	"net/netip"
	"os/exec"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"

	"keelson.dev/keelson/sdk"
)

// peerMetric marks a route as one of Keelson's to another node's pods.
const peerMetric = 0x4b45

// peerRoutes joins the bridges of the nodes of one subnet, with no tunnel.
type peerRoutes struct {
	net    network
	bridge bridge
}

func (p peerRoutes) component() sdk.Component {
	return sdk.Component{
		Name:     "peer-routes",
		Provides: []string{sdk.PodNetwork},
		Needs:    []string{registrationName},
		Apply:    p.apply,
		Check:    p.check,
	}
}

type routePlan struct {
	add, remove []netlink.Route
	// wanted counts the routes that should be there, and unreachable names the nodes on other subnets.
	wanted      int
	unreachable []string
}

func (p peerRoutes) plan(ctx context.Context, host *sdk.Host, subnet netip.Prefix) (plan routePlan, err error) {
	if plan.add, plan.unreachable, err = p.wanted(ctx, host, subnet); err != nil {
		return plan, err
	}
	plan.wanted = len(plan.add)
	routes, err := p.net.routes(familyOf(subnet))
	for _, route := range routes {
		i := slices.IndexFunc(plan.add, func(wanted netlink.Route) bool {
			return prefixOf(wanted.Dst) == prefixOf(route.Dst) && wanted.Gw.Equal(route.Gw)
		})
		if route.Priority == peerMetric && i >= 0 {
			plan.add = slices.Delete(plan.add, i, i+1)
		} else if route.Priority == peerMetric {
			plan.remove = append(plan.remove, route)
		}
	}
	return plan, err
}

func (p peerRoutes) wanted(
	ctx context.Context, host *sdk.Host, subnet netip.Prefix,
) (routes []netlink.Route, unreachable []string, err error) {
	if on, err := p.bridge.enabled(ctx, host); !on || err != nil {
		return nil, nil, err
	}
	self, err := host.Facts.Node(ctx)
	if err != nil {
		return nil, nil, err
	}
	ownIP, err := ownAddress(ctx, host, subnet)
	if err != nil {
		return nil, nil, err
	}
	nodes, err := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "Node"})
	if err != nil {
		return nil, nil, err
	}
	own, err := p.net.AddrList(nil, familyOf(subnet))
	for _, node := range nodes {
		ranges := slices.DeleteFunc(rangesOf(node), func(r netip.Prefix) bool { return familyOf(r) != familyOf(subnet) })
		address := inFamilyOf(subnet, internalAddresses(node))
		if node.Ref().Name == self.Name || len(ranges) == 0 || !address.IsValid() || address == ownIP {
			continue
		}
		if i := slices.IndexFunc(own, func(a netlink.Addr) bool { return a.Contains(address.AsSlice()) }); i >= 0 {
			routes = append(routes, netlink.Route{Dst: ipNet(ranges[0]), Gw: address.AsSlice(), Priority: peerMetric})
		} else {
			unreachable = append(unreachable, node.Ref().Name)
		}
	}
	return routes, unreachable, err
}

func internalAddresses(node sdk.Object) (all []netip.Addr) {
	for _, entry := range node.Objects("status", "addresses") {
		if address, err := netip.ParseAddr(entry.String("address")); err == nil && entry.String("type") == "InternalIP" {
			all = append(all, address)
		}
	}
	return all
}

func (p peerRoutes) apply(ctx context.Context, host *sdk.Host) error {
	for _, subnet := range p.bridge.podSubnets {
		if err := p.applyFamily(ctx, host, subnet); err != nil {
			return err
		}
	}
	return nil
}

func (p peerRoutes) applyFamily(ctx context.Context, host *sdk.Host, subnet netip.Prefix) error {
	plan, err := p.plan(ctx, host, subnet)
	if err != nil {
		return err
	}
	if plan.wanted > 0 && p.bridge.config.Masquerade {
		// NetworkPolicies on the other nodes go by those addresses.
		if err := keepPodAddresses(ctx, subnet); err != nil {
			return fmt.Errorf("exempt traffic between pods from masquerading: %w", err)
		}
	}
	if err := p.net.changeRoutes(plan.add, plan.remove); err != nil {
		return fmt.Errorf("route to the pods of other nodes: %w", err)
	}
	return nil
}

// keepPodAddresses gets in front of the bridge's rules, which masquerade all that leaves the node.
func keepPodAddresses(ctx context.Context, subnet netip.Prefix) error {
	program, pods := "iptables", subnet.String()
	if subnet.Addr().Is6() {
		program = "ip6tables"
	}
	rule := func(action string) *exec.Cmd {
		return exec.CommandContext(ctx, program, "-w", "-t", "nat", action, "POSTROUTING",
			"-s", pods, "-d", pods, "!", "-o", bridgeLink, "-j", "ACCEPT")
	}
	if rule("-C").Run() == nil {
		return nil
	}
	if out, err := rule("-I").CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %s (%w)", program, strings.TrimSpace(string(out)), err)
	}
	return nil
}

func (p peerRoutes) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	if err := host.Watch.Network(ctx); err != nil {
		return sdk.Status{}, err
	}
	all := sdk.Ready()
	for _, subnet := range p.bridge.podSubnets {
		status, err := p.checkFamily(ctx, host, subnet)
		if err != nil {
			return sdk.Status{}, err
		}
		all = sdk.All(all, status)
	}
	all.Warnings = slices.Compact(all.Warnings)
	return all, nil
}

func (p peerRoutes) checkFamily(ctx context.Context, host *sdk.Host, subnet netip.Prefix) (sdk.Status, error) {
	plan, err := p.plan(ctx, host, subnet)
	switch {
	case err != nil:
		return sdk.Status{}, err
	case len(plan.add) > 0:
		return sdk.Drifted("no route leads to the pods in %s", plan.add[0].Dst), nil
	case len(plan.remove) > 0:
		return sdk.Drifted("no node has the pods in %s any longer", plan.remove[0].Dst), nil
	case len(plan.unreachable) > 0:
		return sdk.Ready().WithWarning("pods cannot reach those on %s, since the bridge joins only nodes of one subnet: "+
			"enable [plugins.flannel]", strings.Join(plan.unreachable, ", ")), nil
	}
	return sdk.Ready(), nil
}

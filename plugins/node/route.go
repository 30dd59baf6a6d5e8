package node

import (
	"context"
	"fmt"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"

	"keelson.dev/keelson/sdk"
)

// fallbackMetric marks the route as Keelson's, and lets any other win.
const fallbackMetric = 0x7fff4b45

// serviceRoute keeps Service addresses reachable while there is no default
// route: the kernel wants a route before kube-proxy's rules see a packet.
type serviceRoute struct {
	net    network
	subnet netip.Prefix
}

func (r serviceRoute) component(name string) sdk.Component {
	return sdk.Component{
		Name:   name,
		Needs:  []string{sdk.Identity},
		Before: []string{sdk.Kubelet},
		Apply:  r.apply,
		Check:  r.check,
	}
}

// plan returns the fallback routes to add and to remove.
func (r serviceRoute) plan(ctx context.Context, host *sdk.Host) (add, remove []netlink.Route, err error) {
	address, err := ownAddress(ctx, host, r.subnet)
	if err != nil {
		return nil, nil, err
	}
	routes, err := r.net.routes(familyOf(r.subnet))
	if err != nil {
		return nil, nil, err
	}
	fallbacks := slices.DeleteFunc(routes, func(route netlink.Route) bool { return route.Priority != fallbackMetric })
	if routed, err := r.net.defaultRouteLink(familyOf(r.subnet)); err != nil || routed != 0 {
		return nil, fallbacks, err
	}
	links, err := r.net.links(familyOf(r.subnet))
	if err != nil {
		return nil, nil, err
	}
	// That is lo while the node's interface is down.
	own := slices.IndexFunc(links, func(l link) bool { return slices.Contains(l.addresses, address) })
	if own < 0 {
		return nil, nil, fmt.Errorf("no interface that is up has the node's address %s", address)
	}
	wanted := netlink.Route{
		Dst: ipNet(r.subnet.Masked()), LinkIndex: links[own].Index, Src: address.AsSlice(), Priority: fallbackMetric,
	}
	add = []netlink.Route{wanted}
	for _, route := range fallbacks {
		if prefixOf(route.Dst) == r.subnet.Masked() && route.LinkIndex == wanted.LinkIndex && route.Src.Equal(wanted.Src) {
			add = nil
		} else {
			remove = append(remove, route)
		}
	}
	return add, remove, nil
}

func (r serviceRoute) apply(ctx context.Context, host *sdk.Host) error {
	add, remove, err := r.plan(ctx, host)
	if err != nil {
		return err
	}
	return r.net.changeRoutes(add, remove)
}

func (r serviceRoute) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	if err := host.Watch.Network(ctx); err != nil {
		return sdk.Status{}, err
	}
	add, remove, err := r.plan(ctx, host)
	switch {
	case err != nil:
		return sdk.Status{}, err
	case len(add) > 0:
		return sdk.Drifted("no route leads to the Service subnet %s", r.subnet), nil
	case len(remove) > 0:
		return sdk.Drifted("the fallback route to %s is no longer needed", remove[0].Dst), nil
	}
	return sdk.Ready(), nil
}

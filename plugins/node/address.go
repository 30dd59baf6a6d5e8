package node

import (
	"context"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"keelson.dev/keelson/sdk"
)

// addresses chooses the node's address.
type addresses struct {
	net    network
	board  sdk.Board
	config config

	mu sync.Mutex
	// missingSince is when the node was first seen to have no address.
	missingSince time.Time
}

// attachment is where the node is on the network.
type attachment struct {
	link    link
	address netip.Addr
}

func (a *addresses) component() sdk.Component {
	return sdk.Component{Name: addressName, Stall: patience, Apply: a.apply, Check: a.check}
}

func (a *addresses) links() ([]link, error) {
	return a.net.links(familyOf(a.board.Cluster.PodSubnet))
}

// current returns the zero address if there is none. A real address always
// wins over the fallback.
func (a *addresses) current(ctx context.Context, host *sdk.Host) (attachment, error) {
	if err := host.Watch.Network(ctx); err != nil {
		return attachment{}, err
	}
	return a.choose()
}

func (a *addresses) choose() (attachment, error) {
	links, err := a.links()
	if err != nil {
		return attachment{}, err
	}
	var fallback attachment
	for _, link := range links {
		if i := slices.IndexFunc(link.addresses, a.isOwn); i >= 0 && a.mayUse(link) {
			return attachment{link, link.addresses[i]}, nil
		}
		if link.loopback() && slices.Contains(link.addresses, a.fallback()) {
			fallback = attachment{link, a.fallback()}
		}
	}
	return fallback, nil
}

// mayUse passes over the interfaces that container and VM managers make.
func (a *addresses) mayUse(link link) bool {
	if chosen := a.board.Node.Interface; chosen != "" {
		return link.Name == chosen
	}
	return !link.loopback() && !slices.ContainsFunc(
		[]string{"cni", "flannel", "cilium", "docker", "virbr", "kube-", "nodelocaldns"},
		func(prefix string) bool { return strings.HasPrefix(link.Name, prefix) })
}

// isOwn is false for the addresses that the cluster itself brings.
func (a *addresses) isOwn(address netip.Addr) bool {
	return !a.board.Cluster.PodSubnet.Contains(address) && address != a.fallback()
}

// fallback is the zero address for a node that others have to reach.
func (a *addresses) fallback() netip.Addr {
	address, _ := netip.ParseAddr(a.config.FallbackAddress)
	cluster := a.board.Cluster
	if a.board.Node.Role != sdk.ControlPlane || cluster.Endpoint != "" || address.Is6() != cluster.PodSubnet.Addr().Is6() {
		return netip.Addr{}
	}
	return address
}

// untilFallback returns how much longer to wait for a real address.
func (a *addresses) untilFallback(missing bool) time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !missing {
		a.missingSince = time.Time{}
		return a.config.FallbackAfter
	}
	if a.missingSince.IsZero() {
		a.missingSince = time.Now()
	}
	return a.config.FallbackAfter - time.Since(a.missingSince)
}

func (a *addresses) apply(_ context.Context, host *sdk.Host) error {
	now, err := a.choose()
	if err != nil || now.address.IsValid() || !a.fallback().IsValid() || a.untilFallback(true) > 0 {
		return err
	}
	host.Log.Warn("no interface has an address; starting on the fallback", "address", a.fallback())
	return a.net.addToLoopback(a.fallback())
}

func (a *addresses) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	now, err := a.current(ctx, host)
	if err != nil {
		return sdk.Status{}, err
	}
	left := a.untilFallback(!now.address.IsValid())
	switch {
	case now.address.IsValid() && now.address == a.fallback():
		return sdk.Ready().WithWarning("no interface has an address, so the node runs on %s, which only it can reach", now.address), nil
	case now.address.IsValid():
		return sdk.Ready(), nil
	case !a.fallback().IsValid():
		return a.waiting(), nil
	case left > 0:
		return a.waiting().WithRecheck(left), nil
	}
	return sdk.Drifted("no address came within %s", a.config.FallbackAfter), nil
}

func (a *addresses) waiting() sdk.Status {
	where := "a network interface"
	if chosen := a.board.Node.Interface; chosen != "" {
		where = "interface " + chosen
	}
	return sdk.Waiting("%s to get an address outside the pod subnet %s", where, a.board.Cluster.PodSubnet)
}

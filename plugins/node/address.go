package node

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"keelson.dev/keelson/plugins/internal/backuplinks"
	"keelson.dev/keelson/sdk"
)

// lastAddressFile is in memory: after a reboot, the address may be another machine's.
const lastAddressFile = sdk.RunDir + "/node/address.json"

// addresses chooses the node's address.
type addresses struct {
	net    network
	board  sdk.Board
	config config
	// name is the component's, and lastFile is its [lastAddressFile].
	name, lastFile string

	mu sync.Mutex
	// missingSince is when the node was first seen to have no address.
	missingSince time.Time
}

// attachment is where the node is on the network.
type attachment struct {
	Interface string     `json:"interface"`
	Address   netip.Addr `json:"address"`
}

// choice is the node's attachment, and what that takes of lo.
type choice struct {
	attachment
	// onLoopback means that the address is the fallback, or one that its interface has lost.
	onLoopback bool
	// last is the attachment that was last saved.
	last  attachment
	links []link
}

func (a *addresses) component() sdk.Component {
	return sdk.Component{Name: a.name, Stall: longStall, Apply: a.apply, Check: a.check}
}

// current is choose, for a Check.
func (a *addresses) current(ctx context.Context, host *sdk.Host) (choice, error) {
	if err := errors.Join(host.Watch.Network(ctx), host.Watch.Paths(ctx, backuplinks.File)); err != nil {
		return choice{}, err
	}
	return a.choose(host)
}

// choose gives the zero address if there is none. A lone node keeps the address
// that it has lost, since a new one restarts its control plane. It gives that up
// for one on the same interface, or on the default route's, unless that is a backup link.
func (a *addresses) choose(host *sdk.Host) (c choice, err error) {
	backups := backuplinks.Read(host)
	if c.links, err = a.net.links(familyOf(a.board.Cluster.PodSubnet), backups...); err != nil {
		return c, err
	}
	if data, err := os.ReadFile(host.Path(a.lastFile)); err == nil {
		_ = json.Unmarshal(data, &c.last) // Apply writes it again
	}
	mayUse := func(name string) bool {
		return a.mayUse(name) && (name == a.board.Node.Interface || !backups.Match(name))
	}
	keeps := a.mayFallBack() && a.isOwn(c.last.Address) && mayUse(c.last.Interface) && c.last.Interface != loopbackName
	for _, link := range c.links {
		i := slices.IndexFunc(link.addresses, a.isOwn)
		if i >= 0 && mayUse(link.Name) && (!keeps || link.defaultRoute || link.Name == c.last.Interface) {
			c.attachment = attachment{link.Name, link.addresses[i]}
			return c, nil
		}
	}
	if keeps {
		c.attachment, c.onLoopback = c.last, true
	} else if c.loopbackHas(a.fallback()) {
		c.attachment, c.onLoopback = attachment{loopbackName, a.fallback()}, true
	}
	return c, nil
}

func (c choice) loopbackHas(address netip.Addr) bool {
	return slices.ContainsFunc(c.links, func(l link) bool {
		return l.loopback() && slices.Contains(l.addresses, address)
	})
}

// leftovers lists what Keelson has put on lo and no longer uses.
func (a *addresses) leftovers(c choice) []netip.Addr {
	ours := []netip.Addr{a.fallback()}
	if c.last.Interface != loopbackName {
		ours = append(ours, c.last.Address)
	}
	return slices.DeleteFunc(ours, func(address netip.Addr) bool {
		return !c.loopbackHas(address) || (c.onLoopback && address == c.Address)
	})
}

// mayUse excludes the interfaces that container and VM managers make.
func (a *addresses) mayUse(name string) bool {
	if chosen := a.board.Node.Interface; chosen != "" {
		return name == chosen
	}
	return name != loopbackName && !slices.ContainsFunc(
		[]string{"cni", "flannel", "cilium", "docker", "virbr", "kube-", "nodelocaldns"},
		func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// isOwn is false for the addresses that the cluster itself brings.
func (a *addresses) isOwn(address netip.Addr) bool {
	return address.IsValid() && !a.board.Cluster.PodSubnet.Contains(address) && address != a.fallback()
}

// mayFallBack is false for a node that others have to reach.
func (a *addresses) mayFallBack() bool {
	return a.board.Node.Role == sdk.ControlPlane && a.board.Cluster.Endpoint == "" && a.config.FallbackAddress != ""
}

// fallback is the zero address if the node has none.
func (a *addresses) fallback() netip.Addr {
	address, _ := netip.ParseAddr(a.config.FallbackAddress)
	if !a.mayFallBack() || address.Is6() != a.board.Cluster.PodSubnet.Addr().Is6() {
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
	now, err := a.choose(host)
	switch {
	case err != nil:
		return err
	case now.Address.IsValid():
		return a.settleOn(host, now)
	case !a.fallback().IsValid() || a.untilFallback(true) > 0:
		return nil
	}
	host.Log.Warn("no interface has an address; starting on the fallback", "address", a.fallback())
	return a.net.addToLoopback(a.fallback())
}

// settleOn saves the attachment last, since the old one says what to take off lo.
func (a *addresses) settleOn(host *sdk.Host, now choice) error {
	if now.onLoopback {
		return a.net.addToLoopback(now.Address)
	}
	for _, address := range a.leftovers(now) {
		if err := a.net.removeFromLoopback(address); err != nil {
			return err
		}
	}
	if !a.mayFallBack() {
		return nil
	}
	data, err := json.Marshal(now.attachment)
	if err != nil {
		return err
	}
	return host.WriteFile(a.lastFile, data, 0o600)
}

func (a *addresses) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	now, err := a.current(ctx, host)
	if err != nil {
		return sdk.Status{}, err
	}
	status := a.statusOf(now)
	status.Warnings = append(status.Warnings, a.overlaps(now)...)
	return status, nil
}

func (a *addresses) statusOf(now choice) sdk.Status {
	left := a.untilFallback(!now.Address.IsValid())
	switch {
	case !now.Address.IsValid() && !a.fallback().IsValid():
		return a.waiting()
	case !now.Address.IsValid() && left > 0:
		return a.waiting().WithRecheck(left)
	case !now.Address.IsValid():
		return sdk.Drifted("no address came within %s", a.config.FallbackAfter)
	case now.Address == a.fallback():
		return sdk.Ready().WithWarning("no interface has a usable address, so the node runs on %s, which only it can reach",
			now.Address)
	case now.onLoopback && !now.loopbackHas(now.Address):
		return sdk.Drifted("interface %s has lost the node's address %s", now.Interface, now.Address)
	case now.onLoopback:
		return sdk.Ready().WithWarning("interface %s is down or has no address, so the node keeps %s on lo",
			now.Interface, now.Address)
	case len(a.leftovers(now)) > 0 || (a.mayFallBack() && now.last != now.attachment):
		return sdk.Drifted("the node is now at %s on interface %s", now.Address, now.Interface)
	}
	return sdk.Ready()
}

func (a *addresses) waiting() sdk.Status {
	where := "a network interface"
	if chosen := a.board.Node.Interface; chosen != "" {
		where = "interface " + chosen
	}
	if a.board.Cluster.PodSubnet.Addr().Is6() {
		return sdk.Waiting("%s to get an IPv6 address outside the pod subnet %s", where, a.board.Cluster.PodSubnet)
	}
	return sdk.Waiting("%s to get an address outside the pod subnet %s", where, a.board.Cluster.PodSubnet)
}

// overlaps names the node's networks that the cluster's subnets hide. It is no
// reason to stop: such a node works for itself, and may have been moved here.
func (a *addresses) overlaps(now choice) (warnings []string) {
	for _, link := range now.links {
		if !a.mayUse(link.Name) && !link.defaultRoute {
			continue
		}
		for _, lan := range link.subnets {
			key, subnet := a.subnetOver(lan)
			// A pod network of the user's own may put its range on an interface of any name.
			mayBePods := key == "pod_subnet" && link.kind != "device" &&
				!link.defaultRoute && link.Name != now.Interface
			if key == "" || lan.IsSingleIP() || mayBePods {
				continue
			}
			warnings = append(warnings, fmt.Sprintf("the network %s of interface %s overlaps cluster.%s %s, "+
				`so machines on it may be out of reach: renumber it, or choose another %[3]s and run "keelson reset"`,
				lan, link.Name, key, subnet))
		}
	}
	return warnings
}

func (a *addresses) subnetOver(lan netip.Prefix) (key string, subnet netip.Prefix) {
	switch cluster := a.board.Cluster; {
	case cluster.ServiceSubnet.Overlaps(lan):
		return "service_subnet", cluster.ServiceSubnet
	case cluster.PodSubnet.Overlaps(lan):
		return "pod_subnet", cluster.PodSubnet
	}
	return "", netip.Prefix{}
}

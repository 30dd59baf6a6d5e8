package firewall

import (
	"context"
	"encoding/json"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/internal/engine"
	"keelson.dev/keelson/plugins/internal/knock"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/cni"
)

// nodesKey keeps the site's nodes for the next boot, whose pods and services start before the API answers.
const nodesKey = "nodes"

// policy is all that the rules follow from.
type policy struct {
	// declared are the openings of the components and the board, and workloads those that come from the API.
	declared, workloads []opening
	// leftOpen, if set, says why undeclared ports are not closed.
	leftOpen string
	trusted  []string

	nodes nodes
	// site has the nodes' addresses, and all others that count as theirs.
	site []netip.Prefix
	code *knock.Code

	podSubnets, serviceSubnets []netip.Prefix
	// foreignPods means that the pod network is not one of Keelson's. Its pods are not behind lan, the node's interface.
	foreignPods bool
	lan         string
}

// gather asks only the host, so it works while the API does not. last stands in for firewall-cluster until that has run.
func (f firewall) gather(ctx context.Context, host *sdk.Host, last record) (p policy, err error) {
	ports, err := sdk.Contributed[sdk.Ports](ctx, host, sdk.Firewall)
	if err != nil {
		return p, err
	}
	p = policy{
		declared: slices.Concat(declaredOpenings(ports), f.config.openings()), workloads: last.Workloads,
		trusted: f.config.TrustedInterfaces,
	}
	if p.leftOpen, err = f.reasonToLeaveOpen(ctx, host, ports); err != nil || f.cluster.Engine == "" {
		p.site, p.workloads = f.boardSite(), nil
		return p, err
	}
	p.podSubnets, p.serviceSubnets = f.cluster.PodSubnets(), f.cluster.ServiceSubnets()
	if p.foreignPods, err = hasForeignPods(ctx, host); p.foreignPods {
		self, _ := host.Facts.Node(ctx) // until there is one, there are no pods
		p.lan = self.Interface
	}
	return p, errors.Join(err, readOutput(ctx, host, outputWorkloads, &p.workloads), f.gatherSite(ctx, host, &p))
}

func (f firewall) reasonToLeaveOpen(ctx context.Context, host *sdk.Host, ports sdk.Ports) (string, error) {
	if _, declares := ports[engine.KubeletPortName]; !declares && f.cluster.Engine != "" {
		return "the engine " + f.cluster.Engine + " has not declared its own", nil
	}
	if upgraded, err := ranWithoutFirewall(ctx, host); !upgraded || f.config.CloseAfterUpgrade || err != nil {
		return "", err
	}
	return `this device ran before it had the firewall: declare those that "keelson firewall" shows and you need ` +
		"in plugins.firewall.ports, and set plugins.firewall.close_after_upgrade", nil
}

func (f firewall) boardSite() (site []netip.Prefix) {
	for _, entry := range f.config.Site {
		site = append(site, entry.Prefix)
	}
	return site
}

func hasForeignPods(ctx context.Context, host *sdk.Host) (bool, error) {
	choice, err := sdk.Contributed[cni.Choice](ctx, host, sdk.PodNetwork)
	return !choice.NeedsOneLink() && choice.Provider != "flannel", err
}

func (f firewall) gatherSite(ctx context.Context, host *sdk.Host, p *policy) (err error) {
	if stored, err := host.State.Get(ctx, nodesKey); err == nil {
		_ = json.Unmarshal(stored, &p.nodes) // the API gives them again
	}
	var servers []netip.Prefix
	nodesErr, serversErr := readOutput(ctx, host, outputNodes, &p.nodes), readOutput(ctx, host, outputServers, &servers)
	// The host follows all of a component's outputs, so this read also covers a new code.
	peers, peersErr := host.Facts.Output(ctx, knock.Component, knock.OutputPeers)
	p.site = slices.Concat(f.boardSite(), p.nodes.Addresses, servers, parseAddresses(strings.Fields(peers)...))
	p.site = slices.Compact(slices.SortedFunc(slices.Values(p.site), netip.Prefix.Compare))
	p.code, err = knock.OwnCode(ctx, host)
	return errors.Join(nodesErr, serversErr, sdk.IgnoreNotFound(peersErr), err)
}

// remember writes to the disk only when the site has changed, and never on a lone node.
func (n nodes) remember(ctx context.Context, host *sdk.Host) error {
	text, err := json.Marshal(n)
	stored, getErr := host.State.Get(ctx, nodesKey)
	if err != nil || string(stored) == string(text) || getErr != nil && len(n.Addresses) == 0 {
		return err
	}
	return host.State.Put(ctx, nodesKey, text)
}

package timesync

import (
	"context"
	"errors"
	"net/netip"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/internal/knock"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
)

// nodesKey stores the addresses of the cluster's Nodes, separated by spaces. A boot needs the time before the API.
const nodesKey = "nodes"

// siteNodes returns the addresses from the config, the engine and the cluster, sorted. This node's may be among them.
func (c config) siteNodes(ctx context.Context, host *sdk.Host) ([]netip.Addr, error) {
	planned, plannedErr := host.Facts.Output(ctx, knock.Component, knock.OutputPeers)
	registered, registeredErr := host.State.Get(ctx, nodesKey)
	var nodes []netip.Addr
	for _, peer := range c.Peers {
		nodes = append(nodes, peer.Unmap())
	}
	for word := range strings.FieldsSeq(planned + " " + string(registered)) {
		if address, err := netip.ParseAddr(word); err == nil && isHost(address) {
			nodes = append(nodes, address.Unmap())
		}
	}
	slices.SortFunc(nodes, netip.Addr.Compare)
	return slices.Compact(nodes), errors.Join(sdk.IgnoreNotFound(plannedErr), sdk.IgnoreNotFound(registeredErr))
}

func nodesComponent() sdk.Component {
	return plan.Planner(planNodes).BestEffort("time-nodes", sdk.KubernetesAPI)
}

func planNodes(ctx context.Context, host *sdk.Host) (plan.Step, error) {
	nodes, listErr := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "Node"})
	stored, err := host.State.Get(ctx, nodesKey)
	if err := errors.Join(listErr, sdk.IgnoreNotFound(err)); err != nil {
		return plan.Step{}, err
	}
	var registered []string
	for _, node := range nodes {
		// Only the first, or a node with two IP families would count twice.
		entries := node.Objects("status", "addresses")
		if i := slices.IndexFunc(entries, func(e sdk.Object) bool { return e.String("type") == "InternalIP" }); i >= 0 {
			registered = append(registered, entries[i].String("address"))
		}
	}
	slices.Sort(registered)
	text := strings.Join(registered, " ")
	if text == string(stored) {
		return plan.Done(), nil
	}
	save := func() error { return host.State.Put(ctx, nodesKey, []byte(text)) }
	return plan.Fix(save, "the cluster's nodes are now at %s", text), nil
}

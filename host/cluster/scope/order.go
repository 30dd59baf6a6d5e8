package scope

import (
	"context"
	"slices"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// position reads the slot's output, so that a commit applies the component again.
func (c component) position(ctx context.Context) (position, error) {
	stamp, err := c.stamp(ctx)
	if err != nil {
		return position{}, err
	}
	trying, err := sdk.OnTrial(ctx, c.Facts)
	waitsFor := func(upgrade bool) *predecessor { return c.waitsFor(ctx, upgrade) }
	return position{Stamp: stamp, onTrial: trying, waitsFor: waitsFor}, err
}

// waitsFor puts Kubernetes before all add-ons, and their upgrades in the graph's order.
func (c component) waitsFor(ctx context.Context, upgrade bool) *predecessor {
	if node, status := c.Running.Unready(ctx, c.view, wellknown.KubernetesVersion); node != nil {
		return &predecessor{name: node.Name, failing: status.Permanent}
	}
	if !upgrade || c.node.Offers(wellknown.UpgradesAlone) {
		return nil
	}
	for _, node := range c.view.Graph.Nodes[:slices.Index(c.view.Graph.Nodes, c.node)] {
		if c.view.Overrides[node.Name] != "" || !node.Live() || !Shared(c.view, node) ||
			node.Offers(wellknown.UpgradesAlone) {
			continue
		}
		// In this order, since it stops being ready before it changes its inventory.
		due := component{c.Coordinator, c.view, node}.upgradeDue(ctx)
		status := c.Running.Scheduler.Status(ctx, node.Name)
		// One that the last release broke may be waiting for this very upgrade.
		excused := status.State.Satisfies() || (status.FirstReady.IsZero() && c.Baseline.FoundBroken(node.Name))
		if due || !excused {
			// What blocks a best-effort component may never end, and has no stall limit.
			failing := status.Failures > 0 || (node.BestEffort && status.State == scheduler.Blocked)
			return &predecessor{name: node.Name, failing: failing}
		}
	}
	return nil
}

func (c component) upgradeDue(ctx context.Context) bool {
	stamp, err := c.stamp(ctx)
	if err != nil {
		return false
	}
	d, err := c.decide(ctx, c.node.Name, position{Stamp: stamp})
	return err != nil || d.upgrades
}

// uninstalledNeed names an add-on that the component cannot work without, and
// that the cluster may not have yet. Waiting for it would fail the very trial
// that keeps it out.
func (c component) uninstalledNeed(ctx context.Context) string {
	for queue, i := []*graph.Node{c.node}, 0; i < len(queue); i++ {
		for _, need := range queue[i].Needs {
			for _, node := range c.view.Graph.Providers(need) {
				if slices.Contains(queue, node) {
					continue
				}
				if c.uninstalled(ctx, node) {
					return node.Name
				}
				queue = append(queue, node)
			}
		}
	}
	return ""
}

package daemon

import (
	"context"
	"slices"

	"keelson.dev/keelson/host/cluster"
	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/sdk"
)

// claim reads the slot's output, so that a commit applies the component again.
func (c component) claim(ctx context.Context) (cluster.Claim, error) {
	stamp, err := c.stamp(ctx)
	if err != nil {
		return cluster.Claim{}, err
	}
	onTrial, err := sdk.OnTrial(ctx, facts{c.daemon})
	return cluster.Claim{
		Stamp: stamp, OnTrial: onTrial,
		Ahead: func(upgrade bool) (cluster.Ahead, bool) { return c.ahead(ctx, upgrade) },
	}, err
}

// ahead puts Kubernetes before all add-ons, and their upgrades in the graph's order.
func (c component) ahead(ctx context.Context, upgrade bool) (cluster.Ahead, bool) {
	if node, status := c.daemon.unready(ctx, c.view, sdk.KubernetesVersion); node != nil {
		return cluster.Ahead{Name: node.Name, Halted: status.Permanent}, true
	}
	if !upgrade {
		return cluster.Ahead{}, false
	}
	for _, node := range c.view.Graph.Nodes[:slices.Index(c.view.Graph.Nodes, c.node)] {
		earlier := component{c.daemon, c.view, node}
		if _, held := c.view.holds[node.Name]; held || !node.Live() || !earlier.shared() {
			continue
		}
		// In this order, since it stops being ready before it changes its record.
		due, status := earlier.upgradeDue(ctx), c.daemon.scheduler.Status(ctx, node.Name)
		// One that the last release broke may be waiting for this very upgrade.
		if due || (!status.State.Satisfies() && !c.daemon.foundBroken(node.Name, status)) {
			// What blocks a best-effort component may never end, and has no stall limit.
			return cluster.Ahead{Name: node.Name, Halted: status.Failures > 0 || (node.BestEffort && status.State == scheduler.Blocked)}, true
		}
	}
	return cluster.Ahead{}, false
}

func (c component) upgradeDue(ctx context.Context) bool {
	stamp, err := c.stamp(ctx)
	if err != nil {
		return false
	}
	standing, err := c.daemon.cluster.Standing(ctx, c.node.Name, cluster.Claim{Stamp: stamp})
	return err != nil || standing.Upgrades
}

// unready returns a provider of the capability that is not ready, if there is one.
func (d *daemon) unready(ctx context.Context, v *view, capability string) (*graph.Node, scheduler.Status) {
	for _, node := range v.Graph.Providers(capability) {
		if status := d.scheduler.Status(ctx, node.Name); !status.State.Satisfies() {
			return node, status
		}
	}
	return nil, scheduler.Status{}
}

// hold is what this node tells the others. The trial comes first, as its end starts the upgrade.
func (d *daemon) hold(ctx context.Context, v *view) (cluster.Hold, error) {
	if onTrial, err := sdk.OnTrial(ctx, facts{d}); onTrial || err != nil {
		return cluster.OnTrial, err
	}
	behind := facts{d}.outputs(ctx, v, sdk.KubernetesVersion)[sdk.OutputBehind] == "true"
	if node, _ := d.unready(ctx, v, sdk.KubernetesVersion); (node != nil || behind) && v.Config.Board.Node.Role != sdk.Worker {
		return cluster.UpgradingKubernetes, nil
	}
	return "", nil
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
				if node.Scope == sdk.ClusterScope &&
					c.daemon.scheduler.Outputs(ctx, node.Name)[sdk.OutputUninstalled] != "" {
					return node.Name
				}
				queue = append(queue, node)
			}
		}
	}
	return ""
}

package daemon

import (
	"errors"
	"fmt"
	"slices"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/lifecycle"
)

// removalPlan adds the targets' dependents, and puts them first.
func removalPlan(g *graph.Graph, targets []string) []string {
	doomed := slices.Clone(targets)
	for _, name := range targets {
		for _, dependent := range g.Dependents(name) {
			doomed = append(doomed, dependent.Name)
		}
	}
	var plan []string
	for _, node := range slices.Backward(g.Nodes) {
		if slices.Contains(doomed, node.Name) {
			plan = append(plan, node.Name)
		}
	}
	return plan
}

// checkPlan refuses to take the node apart, and to call something removed that
// would only be left unrepaired.
func checkPlan(g *graph.Graph, plan []string) error {
	stays := func(n *graph.Node) bool { return !slices.Contains(plan, n.Name) }
	for _, capability := range []string{sdk.Runtime, sdk.Kubelet, sdk.KubernetesAPI, sdk.PodNetwork, sdk.ClusterDNS} {
		if providers := g.Providers(capability); len(providers) > 0 && !slices.ContainsFunc(providers, stays) {
			return fmt.Errorf("%s would go with it, and leave the node without %s", providers[0].Name, capability)
		}
	}
	if len(plan) > 0 && !slices.ContainsFunc(plan, func(name string) bool { return removable(g.Node(name)) }) {
		return errors.New(`its plugin has no way to undo it: use "keelson pause", or disable the plugin`)
	}
	return nil
}

func removable(n *graph.Node) bool {
	return n.Remove != nil || n.Stop != nil || len(n.Services)+len(n.Contributions) > 0 || lifecycle.HasObjects(n.Component)
}

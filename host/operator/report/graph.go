package report

import (
	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/sdk"
)

// Graph lists a graph's components in order, with what is known of them
// before any has run.
func Graph(g *graph.Graph) []Component {
	components := make([]Component, len(g.Nodes))
	for i, node := range g.Nodes {
		c := Component{
			Name: node.Name, Plugin: node.Plugin, Provides: node.Provides,
			Required: !node.BestEffort, Scope: "node", Images: node.Images,
		}
		if node.Scope == sdk.ClusterScope {
			c.Scope = "cluster"
		}
		for _, edge := range node.Edges {
			c.Edges = append(c.Edges, Edge(edge))
		}
		if node.Fault != "" {
			c.State, c.Message = scheduler.SetAside, node.Fault
		} else if node.NotApplicable != "" {
			c.State, c.Message = scheduler.NotApplicable, node.NotApplicable
		}
		components[i] = c
	}
	return components
}

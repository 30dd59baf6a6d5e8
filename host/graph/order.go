package graph

import (
	"cmp"
	"slices"

	"keelson.dev/keelson/sdk"
)

// waitsFor says whether edges lead from one node to another, or both are the same.
func (g *Graph) waitsFor(from, to string, seen map[string]bool) bool {
	if from == to {
		return true
	}
	if seen[from] {
		return false
	}
	seen[from] = true
	return slices.ContainsFunc(g.byName[from].Edges, func(e Edge) bool { return g.waitsFor(e.On, to, seen) })
}

func (g *Graph) sort() {
	measured := map[*Node]bool{}
	var depth func(node *Node) int
	depth = func(node *Node) int {
		if !measured[node] {
			measured[node] = true
			for _, edge := range node.Edges {
				node.Depth = max(node.Depth, depth(g.byName[edge.On])+1)
			}
		}
		return node.Depth
	}
	for _, node := range g.Nodes {
		depth(node)
	}
	slices.SortFunc(g.Nodes, func(a, b *Node) int {
		return cmp.Or(cmp.Compare(a.Depth, b.Depth), cmp.Compare(a.Name, b.Name))
	})
}

// Ancestry returns a name's providers and all that they cannot start without,
// in the graph's order.
func (g *Graph) Ancestry(name string) []*Node {
	reached := map[string]bool{}
	for _, node := range g.Providers(name) {
		reached[node.Name] = true
	}
	for _, node := range slices.Backward(g.Nodes) {
		for _, edge := range node.Edges {
			reached[edge.On] = reached[edge.On] || (reached[node.Name] && !edge.Soft)
		}
	}
	return filter(g.Nodes, func(n *Node) bool { return reached[n.Name] })
}

// Spine returns what makes the node work: the ancestry of cluster DNS, and then the rest of the core plugins' nodes.
func (g *Graph) Spine() []*Node {
	first := g.Ancestry(sdk.ClusterDNS)
	return append(first, filter(g.Nodes, func(n *Node) bool { return n.core && !slices.Contains(first, n) })...)
}

// IsAddOn is true of a node that comes after the API, and that the device works
// without: it is not a core plugin's, and DNS does not wait for it, even briefly.
func (g *Graph) IsAddOn(node *Node) bool {
	return !node.core && g.follows(node, sdk.KubernetesAPI) && !g.leadsTo(node, sdk.ClusterDNS)
}

// follows says whether a node waits for a capability, or provides it.
func (g *Graph) follows(node *Node, capability string) bool {
	return slices.ContainsFunc(g.Providers(capability), func(provider *Node) bool {
		return g.waitsFor(node.Name, provider.Name, map[string]bool{})
	})
}

// leadsTo says whether a capability waits for a node, or is provided by it.
func (g *Graph) leadsTo(node *Node, capability string) bool {
	return slices.ContainsFunc(g.Providers(capability), func(provider *Node) bool {
		return g.waitsFor(provider.Name, node.Name, map[string]bool{})
	})
}

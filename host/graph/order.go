package graph

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

// maxSuspects bounds the trials for one cycle.
const maxSuspects = 12

// findCycle returns the names along some cycle, the first again at the end.
func (g *Graph) findCycle() []string {
	var path []string
	done := map[string]bool{}
	var visit func(name string) []string
	visit = func(name string) []string {
		if done[name] {
			return nil
		}
		if i := slices.Index(path, name); i >= 0 {
			return append(path[i:], name)
		}
		path = append(path, name)
		for _, edge := range g.byName[name].Edges {
			if cycle := visit(edge.On); cycle != nil {
				return cycle
			}
		}
		path, done[name] = path[:len(path)-1], true
		return nil
	}
	for _, node := range g.Nodes {
		if cycle := visit(node.Name); cycle != nil {
			return cycle
		}
	}
	return nil
}

func (g *Graph) describePath(path []string) string {
	var text strings.Builder
	text.WriteString(path[0])
	for i, name := range path[1:] {
		edges := g.byName[path[i]].Edges
		edge := edges[slices.IndexFunc(edges, func(e Edge) bool { return e.On == name })]
		fmt.Fprintf(&text, " -> %s (%s)", name, edge.Reason)
	}
	return text.String()
}

// leastMissed picks, among a cycle's members of the least standing, the one
// whose absence holds up the fewest others. That blames the newcomer who got in
// front of the kubelet, and not the kubelet. A tie goes to the later one.
func leastMissed(cycle []string, declared []Node) string {
	members := slices.DeleteFunc(slices.Clone(declared), func(n Node) bool { return !slices.Contains(cycle, n.Name) })
	least := members[len(members)-1].standing()
	offender, fewest := "", len(declared)
	for _, node := range members[max(0, len(members)-maxSuspects):] {
		if node.standing() != least {
			continue
		}
		without := link(setAside(declared, node.Name, "set aside on trial"))
		missed := 0
		for _, other := range without.Nodes {
			if other.Name != node.Name && without.waitsFor(other.Name, node.Name, map[string]bool{}) {
				missed++
			}
		}
		if missed <= fewest {
			offender, fewest = node.Name, missed
		}
	}
	return offender
}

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

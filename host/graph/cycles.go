package graph

import (
	"fmt"
	"slices"
	"strings"
)

// maxCandidates limits how many nodes of one cycle are tried.
const maxCandidates = 12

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

// chooseExcluded picks the node to exclude in order to break a cycle. Only the cycle's nodes
// with the lowest priority are candidates. It tries the graph without each, and picks the one
// that leaves the fewest other nodes blocked, or on a tie the last. So an add-on that put
// itself before the kubelet is excluded, and not the kubelet.
func chooseExcluded(cycle []string, declared []Node) string {
	members := slices.DeleteFunc(slices.Clone(declared), func(n Node) bool { return !slices.Contains(cycle, n.Name) })
	lowest := members[len(members)-1].priority()
	excluded, fewest := "", len(declared)
	for _, node := range members[max(0, len(members)-maxCandidates):] {
		if node.priority() != lowest {
			continue
		}
		without := link(exclude(declared, node.Name, "excluded"))
		blocked := 0
		for _, other := range without.Nodes {
			if other.Name != node.Name && without.waitsFor(other.Name, node.Name, map[string]bool{}) {
				blocked++
			}
		}
		if blocked <= fewest {
			excluded, fewest = node.Name, blocked
		}
	}
	return excluded
}

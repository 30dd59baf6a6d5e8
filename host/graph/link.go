package graph

import (
	"fmt"
	"maps"
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/lifecycle"
	"keelson.dev/keelson/sdk/private/settings"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// link resolves what the components declare into edges. The result may have cycles.
func link(declared []Node) *Graph {
	g := &Graph{byName: map[string]*Node{}, offers: map[string][]*Node{}}
	for _, node := range declared {
		g.Nodes = append(g.Nodes, &node)
		g.byName[node.Name] = &node
		for _, name := range append([]string{node.Name}, node.Provides...) {
			if !slices.Contains(g.offers[name], &node) {
				g.offers[name] = append(g.offers[name], &node)
			}
		}
	}
	for g.checkNeeds() {
	}
	live := filter(g.Nodes, (*Node).Live)
	for _, node := range live {
		g.linkNeeds(node)
	}
	for _, node := range live {
		g.linkOrder(node)
	}
	return g
}

type need struct{ name, reason string }

// needs adds to a node's declared needs those that its images and objects imply.
func needs(node *Node) []need {
	var all []need
	for _, name := range node.Needs {
		all = append(all, need{name, "needs " + name})
	}
	if len(node.Images) > 0 && !node.Offers(sdk.Runtime) {
		all = append(all, need{sdk.Runtime, "needs " + sdk.Runtime + " for its images"})
	}
	if (lifecycle.HasObjects(node.Component) || len(node.ReadyWhen) > 0) && !node.Offers(sdk.KubernetesAPI) {
		all = append(all, need{sdk.KubernetesAPI, "needs " + sdk.KubernetesAPI + " for its objects"})
	}
	return all
}

// checkNeeds excludes the nodes whose needs can never be met. It says whether it
// found any, since other nodes may need those.
func (g *Graph) checkNeeds() (changed bool) {
	for _, node := range g.Nodes {
		for _, need := range needs(node) {
			if node.Live() {
				g.checkNeed(node, need)
				changed = changed || !node.Live()
			}
		}
	}
	return changed
}

func (g *Graph) checkNeed(node *Node, need need) {
	targets := g.targets(node, need.name)
	switch {
	case len(g.offers[need.name]) == 0:
		node.Fault, node.Unmet = g.unknownNeed(need), true
	case len(targets) == 0:
		provider := g.offers[need.name][0]
		node.NotApplicable = fmt.Sprintf("it needs %s, and %s", need.name, provider.NotApplicable)
	// The default provider of storage is best-effort. A need for it is as soft as the edge that a claim brings.
	case !node.BestEffort && targets[0].BestEffort && need.name != wellknown.Storage:
		node.Fault = fmt.Sprintf("it is required but needs %s, which is best-effort: make both the same, or use \"after\"",
			targets[0].Name)
	}
}

func (g *Graph) unknownNeed(need need) string {
	fault := "it " + need.reason + ", which no enabled plugin provides"
	if nearest := settings.Nearest(need.name, slices.Sorted(maps.Keys(g.offers))); nearest != "" {
		return fmt.Sprintf("%s: did you mean %s?", fault, nearest)
	}
	return fault + ": enable the plugin that does, or remove the need"
}

// targets returns what a name means to a node. Of a capability's providers,
// faulty ones count only if there is no other, and so do best-effort ones to a
// required node: one more provider must not be able to stop a working device.
func (g *Graph) targets(node *Node, name string) []*Node {
	targets := filter(g.offers[name], func(n *Node) bool {
		return n.NotApplicable == "" && (n != node || n.Name == name)
	})
	targets = prefer(targets, (*Node).Live)
	if !node.BestEffort {
		targets = prefer(targets, func(n *Node) bool { return !n.BestEffort })
	}
	if len(targets) == 0 && slices.Contains(g.offers[name], node) {
		return []*Node{node} // needing what only it provides is a cycle
	}
	return targets
}

func prefer(nodes []*Node, keep func(*Node) bool) []*Node {
	if kept := filter(nodes, keep); len(kept) > 0 {
		return kept
	}
	return nodes
}

func (g *Graph) linkNeeds(node *Node) {
	for _, need := range needs(node) {
		for _, target := range g.targets(node, need.name) {
			node.addEdge(Edge{On: target.Name, Reason: need.reason, Soft: target.BestEffort && !node.BestEffort})
		}
	}
}

func (g *Graph) linkOrder(node *Node) {
	for _, name := range node.After {
		for _, target := range g.targets(node, name) {
			if target != node {
				node.addEdge(Edge{
					On: target.Name, Reason: "comes after " + name, Soft: target.BestEffort && !node.BestEffort, OrderOnly: true,
				})
			}
		}
	}
	for _, name := range node.Before {
		for _, target := range g.Providers(name) {
			if target != node {
				target.addEdge(Edge{
					On: node.Name, Reason: node.Name + " comes before " + name, Soft: node.BestEffort, OrderOnly: true,
				})
			}
		}
	}
}

// addEdge keeps one edge to each node, as strong as all of them together.
func (n *Node) addEdge(edge Edge) {
	i := slices.IndexFunc(n.Edges, func(e Edge) bool { return e.On == edge.On })
	if i < 0 {
		n.Edges = append(n.Edges, edge)
		return
	}
	n.Edges[i].Soft = n.Edges[i].Soft && edge.Soft
	n.Edges[i].OrderOnly = n.Edges[i].OrderOnly && edge.OrderOnly
}

// minTypoLength is the shortest name that is checked for a typo: cdi is not cni misspelt.
const minTypoLength = 6

// Typos returns a warning for each optional name (in After, Before or a contribution)
// that no node has, but that is close to one that a node does have.
func (g *Graph) Typos() []string {
	known := slices.Sorted(maps.Keys(g.offers))
	var typos []string
	for _, node := range filter(g.Nodes, (*Node).Live) {
		names := slices.Concat(node.After, node.Before)
		for _, contribution := range node.Contributions {
			names = append(names, contribution.To)
		}
		for _, name := range names {
			if len(g.offers[name]) > 0 || len(name) < minTypoLength {
				continue
			}
			if nearest := settings.Nearest(name, known); nearest != "" && !node.Offers(nearest) {
				const typo = "component %s names %s, which is not on this device: did you mean %s?"
				typos = append(typos, fmt.Sprintf(typo, node.Name, name, nearest))
			}
		}
	}
	return typos
}

// Package graph turns the plugins' descriptions into one ordered graph. It
// always succeeds: what cannot run is excluded with the reason, so that the
// rest of the device boots.
package graph

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// Description is one plugin's components, or why it has none.
type Description struct {
	Plugin     string
	Components []sdk.Component
	// Fault says why the plugin has no description.
	Fault string
	// BestEffort makes the plugin and all its components best-effort.
	BestEffort bool
	// Core plugins are those without which there is no node.
	Core bool
}

// Node is a component with its edges. A plugin that could not describe itself
// appears in the graph as a faulty node named "plugin/NAME".
type Node struct {
	sdk.Component
	Plugin string
	// Fault says why the node is excluded.
	Fault string
	// Unmet means that the fault is a need that no component provides.
	Unmet bool
	// Edges lead to what the node waits for.
	Edges []Edge
	// Depth is the length of the longest chain of edges from here.
	Depth int

	core bool
	// mayBringNetwork keeps derived edges from putting the node behind the pod network.
	mayBringNetwork bool
}

// Edge makes a node wait for another.
type Edge struct {
	On     string
	Reason string
	// Soft edges lead to a best-effort node, which may delay this one by its
	// stall limit and no more.
	Soft bool
	// OrderOnly edges say what comes first, not that the node depends on it.
	OrderOnly bool
}

// Live says whether the node is to be run.
func (n *Node) Live() bool { return n.Fault == "" && n.NotApplicable == "" }

// Offers says whether others can reach the node by this name.
func (n *Node) Offers(name string) bool { return n.Name == name || slices.Contains(n.Provides, name) }

// Graph has no cycles, and does not change once built.
type Graph struct {
	// Nodes are sorted so that each comes after all it waits for.
	Nodes []*Node

	byName        map[string]*Node
	offers        map[string][]*Node
	contributions map[string]json.RawMessage
}

// maxSingleExclusions is how many cycles are broken by excluding one node each. After that,
// the whole plugin is excluded, so that a description with many cycles cannot delay the boot.
const maxSingleExclusions = 10

// Build makes the graph for a node in the given role. own has the host's contributions, one to a capability.
func Build(descriptions []Description, role sdk.Role, own ...sdk.Contribution) *Graph {
	declared := newNodes(descriptions, role)
	for cycles := 0; ; {
		g := link(declared)
		if cycle := g.findCycle(); cycle != nil {
			excluded, fault := g.byName[chooseExcluded(cycle, declared)], "it closes a cycle: "+g.describePath(cycle)
			if declared = exclude(declared, excluded.Name, fault); cycles >= maxSingleExclusions && !excluded.core {
				declared = excludePlugin(declared, excluded.Plugin)
			}
			cycles++
		} else if excluded, fault := g.mergeContributions(own); excluded != "" {
			declared = exclude(declared, excluded, fault)
		} else if excluded, fault := g.findObjectConflict(); excluded != "" {
			declared = exclude(declared, excluded, fault)
		} else {
			g.deriveEdges()
			g.sort()
			return g
		}
	}
}

func excludePlugin(declared []Node, plugin string) []Node {
	for i, node := range declared {
		if node.Plugin == plugin && node.Fault == "" {
			declared[i].Fault = "its plugin has too many dependency cycles"
		}
	}
	return declared
}

func exclude(declared []Node, name, fault string) []Node {
	declared = slices.Clone(declared)
	declared[slices.IndexFunc(declared, func(n Node) bool { return n.Name == name })].Fault = fault
	return declared
}

// Node returns the node of that name, or nil.
func (g *Graph) Node(name string) *Node { return g.byName[name] }

// Providers returns the live nodes that have this name or provide it.
func (g *Graph) Providers(name string) []*Node { return filter(g.offers[name], (*Node).Live) }

// Contributions returns the merged settings for a capability.
func (g *Graph) Contributions(capability string) json.RawMessage {
	if merged, ok := g.contributions[capability]; ok {
		return merged
	}
	return json.RawMessage("{}")
}

// Dependents returns what cannot run without the node, in the graph's order.
func (g *Graph) Dependents(name string) []*Node {
	reached := map[string]bool{name: true}
	var dependents []*Node
	for _, node := range g.Nodes {
		if slices.ContainsFunc(node.Edges, func(e Edge) bool { return !e.OrderOnly && !e.Soft && reached[e.On] }) {
			reached[node.Name] = true
			dependents = append(dependents, node)
		}
	}
	return dependents
}

// Err returns the node's fault with its name, or nil.
func (n *Node) Err() error {
	switch {
	case n.Fault == "":
		return nil
	case n.Name == PluginNode(n.Plugin):
		return errors.New(n.Fault)
	}
	return fmt.Errorf("component %s of plugin %s: %s", n.Name, n.Plugin, n.Fault)
}

// PluginNode names the node that stands for a plugin with no description.
func PluginNode(plugin string) string { return wellknown.PluginNode(plugin) }

func filter(nodes []*Node, keep func(*Node) bool) []*Node {
	var kept []*Node
	for _, node := range nodes {
		if keep(node) {
			kept = append(kept, node)
		}
	}
	return kept
}

package graph

import (
	"encoding/json"
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/cni"
)

// markNetworkCandidates finds the nodes that may bring the pod network without saying so,
// as a CNI add-on in a plain folder does, and all that they wait for.
func (g *Graph) markNetworkCandidates(live []*Node) {
	var chosen cni.Choice
	if json.Unmarshal(g.Contributions(sdk.PodNetwork), &chosen) == nil && chosen != (cni.Choice{}) {
		return // a plugin brings it
	}
	for _, node := range live {
		if !node.core && slices.ContainsFunc(node.Objects, onHostNetwork) && !g.follows(node, sdk.PodNetwork) {
			g.markNetworkCandidate(node)
		}
	}
}

func (g *Graph) markNetworkCandidate(node *Node) {
	if !node.mayBringNetwork {
		node.mayBringNetwork = true
		for _, edge := range node.Edges {
			g.markNetworkCandidate(g.byName[edge.On])
		}
	}
}

// needsNetwork says whether a node, or one that it waits for, gets ready only with the pod network.
func (g *Graph) needsNetwork(node *Node) bool {
	return g.follows(node, sdk.PodNetwork) || slices.ContainsFunc(g.Nodes, func(other *Node) bool {
		return slices.ContainsFunc(other.Objects, onPodNetwork) && g.waitsFor(node.Name, other.Name, map[string]bool{})
	})
}

func onHostNetwork(object sdk.Object) bool { return podSpec(object).Bool("hostNetwork") }

func onPodNetwork(object sdk.Object) bool {
	return podSpec(object).Get("containers") != nil && !onHostNetwork(object)
}

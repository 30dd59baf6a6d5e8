package graph

import (
	"fmt"
	"maps"
	"slices"

	"keelson.dev/keelson/sdk/private/settings"
)

// minSuspect is the shortest name whose near miss means anything: cdi is not cni misspelt.
const minSuspect = 6

// Typos returns a sentence for each name that may be absent without fault, and
// is, but looks like a slip for one that is there.
func (g *Graph) Typos() []string {
	known := slices.Sorted(maps.Keys(g.offers))
	var typos []string
	for _, node := range filter(g.Nodes, (*Node).Live) {
		names := slices.Concat(node.After, node.Before)
		for _, contribution := range node.Contributions {
			names = append(names, contribution.To)
		}
		for _, name := range names {
			if len(g.offers[name]) > 0 || len(name) < minSuspect {
				continue
			}
			if nearest := settings.Nearest(name, known); nearest != "" && !node.Offers(nearest) {
				typos = append(typos, fmt.Sprintf("component %s names %s, which is not on this device: did you mean %s?", node.Name, name, nearest))
			}
		}
	}
	return typos
}

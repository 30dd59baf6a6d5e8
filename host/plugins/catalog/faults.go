package catalog

import (
	"errors"
	"slices"

	"keelson.dev/keelson/host/graph"
)

// Err joins all that is wrong.
func (s *Snapshot) Err() error {
	return errors.Join(append(s.faults(func(*graph.Node) bool { return true }), s.Mistakes...)...)
}

// FaultsSince returns what is wrong here and was not in an earlier snapshot.
func (s *Snapshot) FaultsSince(earlier *Snapshot) []error {
	faults := s.faults(func(node *graph.Node) bool {
		before := earlier.Graph.Node(node.Name)
		if before == nil || before.Fault == "" {
			return true
		}
		return s.Plugins[node.Plugin].Refused && before.Fault != node.Fault
	})
	for _, mistake := range s.Mistakes {
		if !slices.ContainsFunc(earlier.Mistakes, func(old error) bool { return old.Error() == mistake.Error() }) {
			faults = append(faults, mistake)
		}
	}
	return faults
}

// faults leaves out unmet needs while a plugin has no description: they may
// only follow from that.
func (s *Snapshot) faults(counts func(*graph.Node) bool) []error {
	explained := slices.ContainsFunc(s.Graph.Nodes, func(n *graph.Node) bool { return standsForPlugin(n) && counts(n) })
	var faults []error
	for _, node := range s.Graph.Nodes {
		if node.Fault != "" && counts(node) && (!node.Unmet || !explained) {
			faults = append(faults, node.Err())
		}
	}
	return faults
}

func (s *Snapshot) hasBrokenPlugin() bool { return slices.ContainsFunc(s.Graph.Nodes, standsForPlugin) }

func standsForPlugin(node *graph.Node) bool { return node.Name == graph.PluginNode(node.Plugin) }

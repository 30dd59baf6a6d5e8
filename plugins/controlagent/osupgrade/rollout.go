package osupgrade

import (
	"cmp"
	"fmt"
	"slices"
)

// Rollout is an unfinished OSUpgrade, with its entries brought in line with
// the nodes that there are.
type Rollout struct {
	Upgrade
	entries []Entry
	nodes   map[string]Node
	// Behind names another OSUpgrade that shares a node and goes first.
	Behind string
	// Successor names a later OSUpgrade, to another version, that waits for this one's current node.
	Successor string
}

// Rollouts returns the unfinished upgrades, those that go first at the front.
func Rollouts(upgrades []Upgrade, nodes []Node) []*Rollout {
	nodes = slices.SortedFunc(slices.Values(nodes), upgradeOrder)
	var all []*Rollout
	for _, u := range upgrades {
		if !u.finished() && u.DeletionTimestamp.IsZero() {
			all = append(all, newRollout(u, nodes))
		}
	}
	slices.SortFunc(all, func(a, b *Rollout) int {
		byAge := a.CreationTimestamp.Compare(b.CreationTimestamp)
		return cmp.Or(cmp.Compare(a.rank(), b.rank()), byAge, cmp.Compare(a.Name, b.Name))
	})
	for i, r := range all {
		if first := slices.IndexFunc(all[:i], r.waitsFor); first >= 0 && !r.Halted() {
			r.Behind = all[first].Name
		}
		if next := slices.IndexFunc(all, r.precedes); next >= 0 {
			r.Successor = all[next].Name
		}
	}
	return all
}

func newRollout(u Upgrade, nodes []Node) *Rollout {
	r := &Rollout{Upgrade: u, nodes: map[string]Node{}}
	known := map[string]Entry{}
	if u.Status.Version == u.Spec.Version {
		for _, e := range u.Status.Nodes {
			known[e.Name] = e
		}
	}
	for _, node := range nodes {
		entry, listed := known[node.Name]
		// The new release may have changed the node's labels. Only a change of the spec drops it.
		kept := entry.mayRunRelease() && entry.ObservedGeneration == u.Generation
		if !kept && !u.Spec.NodeSelector.matches(node.Labels) {
			continue
		}
		switch {
		case kept, entry.Phase == Succeeded:
		case node.Labels[AgentLabel] != "true":
			entry = Entry{
				Name: node.Name, Phase: Skipped, Reason: "it runs no agent: it lacks the label " + AgentLabel + "=true",
			}
		case !listed || entry.Phase == Skipped:
			entry = Entry{Name: node.Name, Phase: Pending}
		}
		r.entries, r.nodes[node.Name] = append(r.entries, entry), node
	}
	// Only a change of the spec ends a halt, not the loss of the node or of its labels: the
	// rest may have gone on to a later release since.
	for _, e := range known {
		if e.Failed() && e.ObservedGeneration == u.Generation && !slices.Contains(r.entries, e) {
			r.entries = slices.Clone(u.Status.Nodes)
		}
	}
	return r
}

// rank lets a rollout that has begun finish, and one that has failed block no other.
func (r *Rollout) rank() int {
	switch {
	case r.Halted():
		return 2
	case slices.ContainsFunc(r.entries, func(e Entry) bool { return e.begun() || e.Phase == Succeeded }):
		return 0
	}
	return 1
}

func (r *Rollout) waitsFor(other *Rollout) bool {
	if _, unfinished := other.Current(); !unfinished || other.Halted() {
		return false
	}
	return slices.ContainsFunc(r.entries, func(e Entry) bool {
		_, shared := other.nodes[e.Name]
		return shared && e.Phase != Skipped
	})
}

func (r *Rollout) precedes(other *Rollout) bool {
	current, _ := r.Current()
	_, wanted := other.nodes[current.Name]
	later := other.Spec.Version != r.Spec.Version && !other.CreationTimestamp.Before(r.CreationTimestamp)
	return wanted && later && !other.Spec.Paused && !other.Halted()
}

// Current returns the entry of the one node that may act. A node that has begun
// stays current, even if another joins ahead of it.
func (r *Rollout) Current() (entry Entry, found bool) {
	i := slices.IndexFunc(r.entries, Entry.begun)
	if i < 0 {
		i = slices.IndexFunc(r.entries, func(e Entry) bool { return !e.over() })
	}
	if i < 0 {
		return Entry{}, false
	}
	return r.entries[i], true
}

// Halted reports whether a node has failed, and nobody has changed the spec since.
func (r *Rollout) Halted() bool {
	current, _ := r.Current()
	return current.Failed() && current.ObservedGeneration == r.Generation
}

// Record replaces a node's entry.
func (r *Rollout) Record(entry Entry) {
	entry.ObservedGeneration = r.Generation
	r.entries[slices.IndexFunc(r.entries, func(e Entry) bool { return e.Name == entry.Name })] = entry
}

// UnreadyNode describes a node that was upgraded and is not ready now, or is empty.
func (r *Rollout) UnreadyNode() string {
	for _, e := range r.entries {
		if unreadyReason := r.nodes[e.Name].unreadyReason(); e.Phase == Succeeded && unreadyReason != "" {
			return fmt.Sprintf("waiting for node %s, which has the release, to be ready again: %s", e.Name, unreadyReason)
		}
	}
	return ""
}

// Package baseline remembers what worked under a release, so that the next one
// is blamed for what it breaks and for nothing else. It does no I/O.
// docs/upgrades.md has the rules.
package baseline

import (
	"slices"

	"keelson.dev/keelson/host/scheduler"
)

// Component is how a required component stands now.
type Component struct {
	Name      string
	Tier      Tier
	State     scheduler.State
	BlockedBy []string
	// Failed means more than a slow start or a passing error.
	Failed bool
	// HasBeenReady counts from the start of the host.
	HasBeenReady bool
	Shared       Shared
}

// Tier says how much of the node depends on a component.
type Tier int

// The tiers.
const (
	// AddOn is what the node works without.
	AddOn Tier = iota
	// Network is on the way from the API to cluster DNS.
	Network
	// Essential is never excused.
	Essential
)

// Shared is what the cluster runs of a cluster-scoped component. It is zero for any other.
type Shared struct {
	// Definition identifies the one in the cluster's inventory.
	Definition string
	// Differs means that this node has another, and Unfinished that it is only partly applied.
	Differs, Unfinished bool
}

// History is what is stored.
type History struct {
	// Latest is of the last release that ran committed.
	Latest Snapshot `json:"latest"`
	// Earlier is of the one before that, until the device has been ready.
	Earlier Snapshot `json:"earlier,omitzero"`
}

// Snapshot is how the required components stood under one release.
type Snapshot struct {
	Release string `json:"release,omitempty"`
	// Working has, for each that worked, its [Shared.Definition] at the time.
	Working map[string]string `json:"working,omitempty"`
	Broken  []string          `json:"broken,omitempty"`
	// Verdict stands in for the lists, for a release that kept none.
	Verdict *Verdict `json:"verdict,omitempty"`
}

// Verdict is what a release last published on its Node.
type Verdict struct {
	Ready   bool `json:"ready,omitempty"`
	Failing bool `json:"failing,omitempty"`
	// Cause is the one component that it blamed.
	Cause string `json:"cause,omitempty"`
}

// Observe returns the history after a look at a committed release.
func (h History) Observe(release string, components []Component) History {
	now, ready := Snapshot{Release: release}, true
	for _, c := range components {
		definition, works := h.Latest.Working[c.Name]
		switch ready = ready && c.State.Satisfies(); {
		case c.State.Satisfies():
			definition, works = c.Shared.Definition, true
		case c.State == scheduler.Stopped:
		case c.Failed || c.HasBeenReady:
			works = false
		}
		// What is only starting stays as it was, or an upgrade early in a boot would have nothing to be compared with.
		if !works {
			now.Broken = append(now.Broken, c.Name)
			continue
		}
		if now.Working == nil {
			now.Working = map[string]string{}
		}
		now.Working[c.Name] = definition
	}
	if ready {
		return History{Latest: now}
	}
	return History{Latest: now, Earlier: h.before(release)}
}

// Adopt takes the verdict of the release that ran last, unless that has left a snapshot.
func (h History) Adopt(release string, verdict Verdict) History {
	if h.Latest.Release == release && h.Latest.Verdict == nil {
		return h
	}
	return History{Latest: Snapshot{Release: release, Verdict: &verdict}}
}

func (h History) before(release string) Snapshot {
	if h.Latest.Release != release {
		return h.Latest
	}
	return h.Earlier
}

// AgainstTrial returns the components that keep a release on trial from its commit.
// Each component must come after those that it waits for.
func (h History) AgainstTrial(components []Component) []Component {
	s := h.Latest
	if s.Verdict == nil && len(s.Working)+len(s.Broken) == 0 {
		s.Verdict = &Verdict{}
	}
	return s.against(components, true)
}

// Against is AgainstTrial after the commit, when the release is also blamed for the add-ons that it applied.
func (h History) Against(release string, components []Component) []Component {
	return h.before(release).against(components, false)
}

// FoundBroken reports whether a component may have been broken before the release.
func (h History) FoundBroken(release, name string) bool {
	s := h.before(release)
	return slices.Contains(s.Broken, name) || (s.Verdict != nil && !s.Verdict.Ready)
}

func (s Snapshot) against(components []Component, onTrial bool) (counted []Component) {
	excused := map[string]bool{}
	counts := func(name string) bool { return !excused[name] }
	for _, c := range components {
		behindExcused := len(c.BlockedBy) > 0 && !slices.ContainsFunc(c.BlockedBy, counts)
		switch {
		case c.State == scheduler.Ready:
		case c.Tier != Essential && (behindExcused || s.excuses(c, onTrial)):
			excused[c.Name] = true
		default:
			counted = append(counted, c)
		}
	}
	return counted
}

func (s Snapshot) excuses(c Component, onTrial bool) bool {
	if s.Verdict != nil {
		return s.Verdict.excuses(c, onTrial)
	}
	worked, known := s.Working[c.Name]
	// The cluster has since gone to a definition that never worked here, and this node had no part in that.
	replaced := c.Shared.Definition != "" && c.Shared.Definition != worked && (c.Shared.Differs || (known && onTrial))
	return replaced || slices.Contains(s.Broken, c.Name)
}

func (v Verdict) excuses(c Component, onTrial bool) bool {
	switch {
	case v.Ready:
		return false
	case c.Tier == Network:
		return v.Failing && v.Cause == c.Name // it may have been waiting only because of the drain
	}
	// More may have been broken than it named. A release that is to fix an add-on differs in it.
	return v.Cause == c.Name || c.Shared.Differs || (onTrial && c.Shared.Unfinished)
}

// Stuck reports whether components that are not ready have all failed, or wait behind one that has.
func Stuck(components []Component) bool {
	underWay := func(c Component) bool { return !c.Failed && c.State != scheduler.Blocked }
	failed := func(c Component) bool { return c.Failed }
	return slices.ContainsFunc(components, failed) && !slices.ContainsFunc(components, underWay)
}

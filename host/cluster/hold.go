package cluster

import "keelson.dev/keelson/host/services/kube"

// Hold is a node's reason for the add-ons to stay as they are. It follows the node's name.
type Hold string

// The holds.
const (
	// OnTrial means that the node may yet fall back to its older release.
	OnTrial Hold = "is on trial"
	// UpgradingKubernetes means that its API server may be too old for the new add-ons.
	UpgradingKubernetes Hold = "has not finished upgrading Kubernetes"
)

// Claim is what this node brings to the question of who does what about a component.
type Claim struct {
	kube.Stamp
	OnTrial bool
	// Ahead, if set, finds what has to be ready before the record may change
	// as all have agreed. An upgrade changes the version or the images.
	Ahead func(upgrade bool) (Ahead, bool)
}

// Ahead is a component whose turn comes first.
type Ahead struct {
	Name string
	// Halted means that it is not about to get ready.
	Halted bool
}

// holds says whether the peer's hold stands against a change. Only a trial
// keeps out a new add-on, and a worker that is absent has no say.
func (p peer) holds(first bool) bool {
	switch {
	case p.wishes == nil, p.wishes.Hold == "", p.excused:
		return false
	case first:
		return p.wishes.Hold == OnTrial && p.votes()
	}
	return p.ready || p.votes()
}

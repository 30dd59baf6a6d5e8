// Package sets keeps a component's objects applied as one set: it applies,
// checks, prunes, removes and compares them. docs/objects.md has the rules.
package sets

import (
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/host/services/kube/ready"
	"keelson.dev/keelson/sdk"
)

// Set is the objects of one component.
type Set struct {
	// Name is the component's, and names the inventory.
	Name string
	// Manager is the field manager that applies the objects.
	Manager string
	Objects []sdk.Object
	// Stamp, if set, is recorded with the objects.
	Stamp Stamp
	// Gone, if set, says whether a component of the same manager exists no more. What
	// its set shares with this one, as after a rename, is then this one's alone.
	Gone func(component string) bool
	// PodSecurity says that the API server enforces baseline, so that the set's pods need grants.
	PodSecurity bool
}

// Reconciler applies, checks and removes all sets. It is safe for concurrent use with
// different sets. What matters across a restart is in the cluster.
type Reconciler struct {
	log   hclog.Logger
	local ready.Local
	// deleting is held from reading who else lists an object until our own
	// inventory is written. Else two sets could each leave it to the other.
	deleting sync.Mutex

	mu    sync.Mutex
	notes map[string]map[identity]note
}

// NewReconciler returns a Reconciler that remembers nothing yet.
func NewReconciler(log hclog.Logger, local ready.Local) *Reconciler {
	return &Reconciler{log: log, local: local, notes: map[string]map[identity]note{}}
}

// note is what this process remembers of an object, for one desired content.
type note struct {
	digest string
	// applied means that this content was seen in the cluster.
	applied bool
	// readyVersion is the resource version at which it was intact and ready.
	readyVersion string
	// incomplete marks a Job whose disappearance would be no success.
	incomplete bool

	reverts    int
	revertedAt time.Time
}

// A field that someone keeps changing is reverted revertLimit times, and then once
// every revertInterval. After forgetReverts without a change the count starts again.
const (
	revertLimit    = 3
	revertInterval = 10 * time.Minute
	forgetReverts  = time.Hour
)

// revertDelay returns the time until a changed field may be reverted again.
func (n note) revertDelay(now time.Time) time.Duration {
	if n.reverts < revertLimit {
		return 0
	}
	return revertInterval - now.Sub(n.revertedAt)
}

func (n *note) countRevert(now time.Time) {
	if now.Sub(n.revertedAt) > forgetReverts {
		n.reverts = 0
	}
	n.reverts++
	n.revertedAt = now
}

func (k *Reconciler) recall(set string, it *item) note {
	k.mu.Lock()
	defer k.mu.Unlock()
	if n := k.notes[set][it.id()]; n.digest == it.digest {
		return n
	}
	return note{digest: it.digest}
}

func (k *Reconciler) remember(set string, it *item, change func(*note)) {
	n := k.recall(set, it)
	change(&n)
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.notes[set] == nil {
		k.notes[set] = map[identity]note{}
	}
	k.notes[set][it.id()] = n
}

func (k *Reconciler) forget(set string, id identity) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.notes[set], id)
}

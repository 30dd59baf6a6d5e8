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

// Keeper serves all sets. What matters across a restart is in the cluster.
type Keeper struct {
	log   hclog.Logger
	local ready.Local
	// deleting is held from reading who else lists an object until our own
	// inventory is written. Else two sets could each leave it to the other.
	deleting sync.Mutex

	mu    sync.Mutex
	notes map[string]map[identity]note
}

// NewKeeper returns a keeper that remembers nothing yet.
func NewKeeper(log hclog.Logger, local ready.Local) *Keeper {
	return &Keeper{log: log, local: local, notes: map[string]map[identity]note{}}
}

// note is what this process remembers of an object, for one desired content.
type note struct {
	digest string
	// applied means that this content was seen in the cluster.
	applied bool
	// settledAt is the resource version at which it was intact and ready.
	settledAt string
	// undone marks a Job whose disappearance would be no success.
	undone bool

	reverts    int
	revertedAt time.Time
}

// A rival that keeps taking a field is answered three times, and then once
// every restAfterReverts. A quiet spell starts the count again.
const (
	revertLimit      = 3
	restAfterReverts = 10 * time.Minute
	forgetReverts    = time.Hour
)

// resting returns how much longer a rival is left alone, if that is positive.
func (n note) resting(now time.Time) time.Duration {
	if n.reverts < revertLimit {
		return 0
	}
	return restAfterReverts - now.Sub(n.revertedAt)
}

func (n *note) countRevert(now time.Time) {
	if now.Sub(n.revertedAt) > forgetReverts {
		n.reverts = 0
	}
	n.reverts++
	n.revertedAt = now
}

func (k *Keeper) recall(set string, it *item) note {
	k.mu.Lock()
	defer k.mu.Unlock()
	if n := k.notes[set][it.id()]; n.digest == it.digest {
		return n
	}
	return note{digest: it.digest}
}

func (k *Keeper) remember(set string, it *item, change func(*note)) {
	n := k.recall(set, it)
	change(&n)
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.notes[set] == nil {
		k.notes[set] = map[identity]note{}
	}
	k.notes[set][it.id()] = n
}

func (k *Keeper) forget(set string, id identity) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.notes[set], id)
}

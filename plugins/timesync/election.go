package timesync

import (
	"cmp"
	"net/netip"
	"slices"
	"time"
)

// In chrony's orphan mode the node with the lowest address gives the time, even if it has just booted in 1970.
// So a node enters that mode only once its clock agrees with the best one on the site.

// rank is how good a node's time is. It is the stratum at which the node serves its own clock, so that its peers
// can tell. The best is above 10, at which many servers with no upstream run: orphan mode would ignore those.
type rank int

const (
	// settled nodes have the site's time, from a server or a hardware clock. They are in orphan mode.
	settled rank = 12
	// candidate nodes have only their own hardware clock.
	candidate rank = 13
	// guessing nodes have the latest of the site's guesses. They are in an orphan mode of their own.
	guessing rank = 14
	// unsure nodes have only their own guess.
	unsure rank = 15

	unsynchronised = 16
)

func (r rank) isOrphan() bool { return r == settled || r == guessing }

// tolerance is the offset from which chronyd steps the clock.
const tolerance = time.Second

func (r reading) isCandidate() bool { return r.local && r.stratum == int(candidate) }

// isSettled includes those that follow a settled node.
func (r reading) isSettled() bool { return r.stratum <= int(candidate) && !r.isCandidate() }

func (r reading) agreesWith(other reading) bool { return (r.ahead - other.ahead).Abs() < tolerance }

func byClock(a, b reading) int { return cmp.Compare(a.ahead, b.ahead) }

// standing is a node's rank, and the peers that its chronyd may follow.
type standing struct {
	Rank    rank         `json:"rank"`
	Sources []netip.Addr `json:"sources"`
}

// election is what a node that is not settled knows of the site's clocks.
type election struct {
	now standing
	// alone is its rank while it agrees with nobody: candidate or unsure.
	alone rank
	// own is nil until the node's clock has been set to a possible time, and its address is known.
	own *reading
	// peers are all the other nodes, and answers the clocks of those that have answered.
	peers   []netip.Addr
	answers []reading
	// overdue means that the silent ones have had time to boot.
	overdue bool
}

func (e election) outcome() standing {
	if leaders := addresses(where(e.answers, reading.isSettled)); len(leaders) > 0 {
		return standing{e.alone, leaders}
	}
	switch {
	case e.own == nil:
		return standing{Rank: e.alone}
	case e.alone == candidate:
		return e.amongHardwareClocks()
	case slices.ContainsFunc(e.answers, reading.isCandidate):
		return e.unchanged() // one of them is about to settle
	}
	return e.amongGuesses()
}

// mayLead is never true of a node that hears nobody: it may yet meet a site that has its time.
func (e election) mayLead() bool {
	return len(e.answers) > 0 && (e.overdue || len(e.answers) == len(e.peers))
}

// amongHardwareClocks takes the median, since a faulty one can be off either way.
func (e election) amongHardwareClocks() standing {
	clocks := append(where(e.answers, reading.isCandidate), *e.own)
	slices.SortFunc(clocks, byClock)
	if e.mayLead() && e.own.agreesWith(clocks[len(clocks)/2]) {
		return standing{settled, e.peers}
	}
	return standing{Rank: candidate}
}

// amongGuesses takes the latest, since each is a time that has certainly passed.
func (e election) amongGuesses() standing {
	latest := slices.MaxFunc(append(slices.Clone(e.answers), *e.own), byClock)
	agreeing := addresses(where(e.answers, latest.agreesWith))
	switch {
	case !e.own.agreesWith(latest):
		return standing{unsure, agreeing}
	case e.now.Rank != guessing && !e.mayLead():
		return standing{Rank: unsure}
	}
	// A source that has fallen silent stays. It comes back unsure, at a stratum that is not followed.
	silent := func(peer netip.Addr) bool { return !slices.Contains(addresses(e.answers), peer) }
	kept := where(e.unchanged().Sources, silent)
	return standing{guessing, where(e.peers, func(peer netip.Addr) bool {
		return slices.Contains(agreeing, peer) || slices.Contains(kept, peer)
	})}
}

// unchanged is the standing of a node that has nobody new to follow.
func (e election) unchanged() standing {
	if e.now.Rank != guessing {
		return standing{Rank: e.alone}
	}
	return standing{guessing, where(e.peers, func(peer netip.Addr) bool { return slices.Contains(e.now.Sources, peer) })}
}

func where[T any](all []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(element T) bool { return !keep(element) })
}

func addresses(readings []reading) (nodes []netip.Addr) {
	for _, r := range readings {
		nodes = append(nodes, r.address)
	}
	return nodes
}

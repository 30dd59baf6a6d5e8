package timesync

import (
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"
)

const day = 24 * time.Hour

// modelNode stands in for a node and its chronyd. The scenarios run the real one.
type modelNode struct {
	standing
	address netip.Addr
	alone   rank
	clock   time.Duration
	// stratum is 0 unless it follows a peer.
	stratum int
}

func (n *modelNode) reading() reading {
	if n.stratum != 0 {
		return reading{address: n.address, ahead: n.clock, stratum: n.stratum}
	}
	return reading{address: n.address, ahead: n.clock, stratum: int(n.Rank), local: true}
}

type modelSite struct {
	addresses []netip.Addr
	up        []*modelNode
	random    *rand.Rand
}

func newModelSite(seed uint64, size int) *modelSite {
	s := &modelSite{random: rand.New(rand.NewPCG(seed, 0))}
	for i := range size {
		s.addresses = append(s.addresses, netip.AddrFrom4([4]byte{192, 0, 2, byte(10 + i)}))
	}
	return s
}

func (s *modelSite) boot(i int, alone rank, clock time.Duration) {
	s.up = where(s.up, func(n *modelNode) bool { return n.address != s.addresses[i] })
	s.up = append(s.up, &modelNode{standing: standing{Rank: alone}, address: s.addresses[i], alone: alone, clock: clock})
}

// follow selects a source as chronyd does.
func (s *modelSite) follow(n *modelNode) {
	n.stratum = 0
	for _, source := range s.up {
		r := source.reading()
		usable := r.stratum < unsynchronised &&
			(!n.Rank.isOrphan() || r.stratum < int(n.Rank) || (r.stratum == int(n.Rank) && r.address.Less(n.address)))
		if slices.Contains(n.Sources, r.address) && usable && (n.stratum == 0 || r.stratum+1 < n.stratum) {
			n.clock, n.stratum = r.ahead, r.stratum+1
		}
	}
}

func (s *modelSite) check(n *modelNode, overdue bool) {
	peers := where(s.addresses, func(a netip.Addr) bool { return a != n.address })
	if n.Rank == settled || (n.stratum != 0 && n.stratum-1 <= int(candidate)) {
		n.standing = standing{settled, peers}
		return
	}
	e := election{now: n.standing, alone: n.alone, own: new(n.reading()), peers: peers, overdue: overdue}
	for _, other := range s.up {
		if other != n {
			e.answers = append(e.answers, other.reading())
		}
	}
	n.standing = e.outcome()
}

// run has the Checks and the daemons take turns in any order.
func (s *modelSite) run(overdue bool) {
	for range 300 {
		if n := s.up[s.random.IntN(len(s.up))]; s.random.IntN(2) == 0 {
			s.check(n, overdue)
		} else {
			s.follow(n)
		}
	}
}

func (s *modelSite) want(t *testing.T, clock time.Duration, r rank) {
	t.Helper()
	for _, n := range s.up {
		if n.clock != clock || n.Rank != r {
			t.Fatalf("%s has the clock %s and the rank %d, want %s and %d", n.address, n.clock, n.Rank, clock, r)
		}
	}
}

type boot struct {
	alone rank
	clock time.Duration
}

func TestAColdStartTakesTheBestClock(t *testing.T) {
	for name, c := range map[string]struct {
		boots []boot
		want  rank
	}{
		"the latest guess":            {[]boot{{unsure, -20000 * day}, {unsure, -day}, {unsure, 0}}, guessing},
		"although two guesses agree":  {[]boot{{unsure, -90 * day}, {unsure, -90 * day}, {unsure, 0}}, guessing},
		"a hardware clock over those": {[]boot{{unsure, -90 * day}, {unsure, day}, {candidate, 0}}, settled},
		"the median hardware clock":   {[]boot{{candidate, -day}, {candidate, 900 * day}, {candidate, 0}}, settled},
		"the later of two":            {[]boot{{candidate, -day}, {candidate, 0}}, settled},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range uint64(200) {
				s := newModelSite(seed, len(c.boots))
				for i, place := range s.random.Perm(len(c.boots)) {
					s.boot(place, c.boots[i].alone, c.boots[i].clock)
				}
				s.run(false)
				s.want(t, 0, c.want)
			}
		})
	}
}

func TestANodeThatBootsLater(t *testing.T) {
	for _, c := range []struct {
		site      rank
		newcomer  boot
		wantClock time.Duration
		wantRank  rank
	}{
		{candidate, boot{unsure, -20000 * day}, 0, settled},
		{candidate, boot{candidate, 900 * day}, 0, settled},
		{unsure, boot{unsure, -20000 * day}, 0, guessing},
		{unsure, boot{unsure, 90 * day}, 90 * day, guessing},
		{unsure, boot{candidate, 90 * day}, 90 * day, settled},
	} {
		t.Run(fmt.Sprint(c.site, c.newcomer), func(t *testing.T) {
			for seed := range uint64(200) {
				s := newModelSite(seed, 3)
				for i := range 3 {
					s.boot(i, c.site, 0)
				}
				s.run(false)
				s.boot(int(seed%3), c.newcomer.alone, c.newcomer.clock)
				s.run(false)
				s.want(t, c.wantClock, c.wantRank)
			}
		})
	}
}

func TestOnlyANodeThatHasHeardOthersLeads(t *testing.T) {
	for alone, together := range map[rank]rank{candidate: settled, unsure: guessing} {
		s := newModelSite(1, 3)
		s.boot(0, alone, 0)
		s.run(true)
		s.want(t, 0, alone)

		s.boot(1, alone, 0)
		s.run(false)
		s.want(t, 0, alone)
		s.run(true)
		s.want(t, 0, together)
	}
}

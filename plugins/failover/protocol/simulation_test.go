package protocol

import (
	"flag"
	"slices"
	"strings"
	"testing"
	"time"
)

var seeds = flag.Uint64("seeds", 30, "how many sites each simulation runs")

func (w *world) mustHold(t *testing.T, seed uint64) {
	t.Helper()
	if w.violation != nil {
		t.Fatalf("seed %d, at %s: %v\n%s", seed, w.now, w.violation, strings.Join(w.history, "\n"))
	}
}

// settled is a site that has run for a while.
func settled(seed uint64, f flaw) *world {
	w := newWorld(seed, f)
	w.runFor(time.Minute + w.upTo(time.Second))
	return w
}

// storm runs five minutes of faults of every kind, which overlap, on a bad network and slow disks.
func storm(seed uint64, f flaw) *world {
	w := settled(seed, f)
	w.loss, w.maxDelay = w.Float64()/20, w.upTo(time.Second)
	w.maxWriteDelay = w.upTo(time.Duration(w.IntN(2)) * 20 * time.Second)
	for _, n := range w.nodes {
		n.maxSave = w.upTo(5 * time.Second)
	}
	if n := w.anyNode(); w.IntN(4) == 0 {
		n.hasDog = false // from its next promise on
	}
	for end := w.now + 5*time.Minute; w.now < end && w.violation == nil; w.runFor(w.upTo(time.Minute)) {
		if w.IntN(4) == 0 {
			w.annoy()
		} else {
			w.harm()
		}
	}
	return w
}

func TestNoTwoCopiesOverlapAndTheSiteRecovers(t *testing.T) {
	resets, takeovers := 0, 0
	for seed := range *seeds {
		w := storm(seed, none)
		w.loss, w.maxDelay, w.maxWriteDelay = 0, 0, 0
		recovered := func() bool {
			return !slices.ContainsFunc(w.nodes, func(n *simNode) bool {
				return n.record.Stage != InService || (n.takesPods && n.hasDog && n.record.Binding() == nil)
			}) && !slices.ContainsFunc(w.pods, func(p *simPod) bool { return !p.node.running[p] })
		}
		for end := w.now + 15*time.Minute; !recovered() && w.violation == nil; w.runFor(10 * time.Second) {
			if w.now > end {
				w.violate("the site has not recovered")
			}
		}
		w.mustHold(t, seed)
		resets, takeovers = resets+w.resets, takeovers+w.takeovers
	}
	if t.Logf("%d resets and %d takeovers", resets, takeovers); resets < int(*seeds) || takeovers < int(*seeds)/4 {
		t.Error("the faults are too mild to show anything")
	}
}

func TestNobodyIsFencedForWhatIsHarmless(t *testing.T) {
	for seed := range *seeds {
		w := settled(seed, none)
		w.loss, w.maxDelay = w.Float64()/50, w.upTo(300*time.Millisecond)
		for _, n := range w.nodes {
			n.maxSave = w.upTo(5 * time.Second)
		}
		for range 10 {
			w.annoy()
			w.runFor(15*time.Second + w.upTo(30*time.Second))
		}
		if w.resets+w.takeovers > 0 {
			w.violate("there were %d resets and %d takeovers", w.resets, w.takeovers)
		}
		w.mustHold(t, seed)
	}
}

func TestOneFaultIsOverInTime(t *testing.T) {
	const forEver = time.Hour
	for name, c := range map[string]struct {
		fault func(*world, *simNode)
		// within is zero if the node is never to be taken over.
		within time.Duration
	}{
		"a power cut": {func(w *world, n *simNode) { w.cutPower(n, forEver) }, 44 * time.Second},
		"a mute node": {func(w *world, n *simNode) { w.isolate(n, forEver, true, false) }, 44 * time.Second},
		"a deaf node": {func(w *world, n *simNode) { w.isolate(n, forEver, false, true) }, 48 * time.Second},
		"survivors that restart while they count": {func(w *world, n *simNode) {
			w.cutPower(n, forEver)
			w.runFor(20 * time.Second)
			for _, other := range w.nodes {
				if other.on {
					w.killDaemon(other, true)
					w.startDaemon(other)
				}
			}
		}, 2*time.Minute + 5*time.Second},
		"a node that is shut down": {fault: func(w *world, n *simNode) { w.shutDown(n, forEver) }},
		"a node with no watchdog": {fault: func(w *world, n *simNode) {
			n.hasDog = false
			w.cutPower(n, time.Second)
			w.runFor(time.Minute)
			w.isolate(n, forEver, true, true)
		}},
		"a node that boots a release with no daemon": {fault: func(w *world, n *simNode) {
			w.powerOff(n)
			w.bootWithDaemonAfter(n, 0, forEver)
			n.keelsonDownUntil = forEver
		}},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range *seeds / 10 {
				w := settled(seed, none)
				victim, began := w.pods[w.IntN(len(w.pods))].node, w.now
				for c.fault(w, victim); w.takeovers == 0 && w.now < began+3*time.Minute && w.violation == nil; {
					w.runFor(step)
				}
				if (w.takeovers > 0) != (c.within > 0) || (c.within > 0 && w.now-began > c.within) || w.resets > 1 {
					w.violate("there were %d takeovers and %d resets in %s", w.takeovers, w.resets, w.now-began)
				}
				w.mustHold(t, seed)
			}
		})
	}
}

func TestANodeThatOutlivesItsVerdictIsResetAndRejoins(t *testing.T) {
	for seed := range *seeds / 10 {
		w := settled(seed, none)
		victim := w.pods[w.IntN(len(w.pods))].node
		w.pause(victim, time.Minute)
		if w.runFor(time.Minute + 21*time.Second); w.takeovers != 1 || w.resets != 1 {
			w.violate("there were %d takeovers and %d resets", w.takeovers, w.resets)
		}
		if w.runFor(90 * time.Second); victim.record.Stage != InService || w.resets != 1 {
			w.violate("%s is at stage %d after %d resets", victim.key, victim.record.Stage, w.resets)
		}
		w.mustHold(t, seed)
	}
}

func TestTheSimulationCatchesABrokenProtocol(t *testing.T) {
	const overlap, alive, needless = "two copies overlap", "taken for dead while it ran", "reset without cause"
	for f, want := range map[flaw]string{
		watchdogResetsNothing: alive, countsTheTimeoutOnce: alive, leaseCountsFromTheAnswer: alive,
		forgetsWaivers: alive, oneVoterDecides: alive, writesBlindly: alive, skipsTheMark: overlap,
		needsEveryVoter: needless,
	} {
		t.Run(string(f), func(t *testing.T) {
			for seed := range uint64(300) {
				if w := storm(seed, f); w.violation != nil && strings.Contains(w.violation.Error(), want) {
					t.Logf("seed %d, at %s: %v", seed, w.now, w.violation)
					return
				}
			}
			t.Errorf("no seed shows that %s", want)
		})
	}
}

package protocol

import "time"

// flaw is a way to break the protocol on purpose.
type flaw string

const (
	none                     flaw = ""
	watchdogResetsNothing    flaw = "the watchdog resets nothing"
	countsTheTimeoutOnce     flaw = "the voters count the watchdog's timeout once"
	leaseCountsFromTheAnswer flaw = "a lease counts from its answer"
	forgetsWaivers           flaw = "a voter forgets its waivers"
	writesBlindly            flaw = "a taint is written though the Node has changed"
	skipsTheMark             flaw = "a node is put out of service as soon as it is marked"
	oneVoterDecides          flaw = "one voter decides alone"
	needsEveryVoter          flaw = "a lease takes every voter"
)

// spoil makes those flaws that are inside the machine.
func (f flaw) spoil(m *Machine, now time.Duration) {
	for _, p := range m.peers {
		switch {
		case f == skipsTheMark:
			p.stageSeen = -time.Hour
		case f == countsTheTimeoutOnce && p.Promise != nil:
			p.Promise = &Promise{ID: p.Promise.ID, Voters: p.Promise.Voters, TimeoutSeconds: 5}
		case f == oneVoterDecides && p.Promise != nil:
			p.Promise = &Promise{ID: p.Promise.ID, Voters: []Key{m.self}, TimeoutSeconds: p.Promise.TimeoutSeconds}
		case f == needsEveryVoter && m.dependsOn(p.Key) && p.leaseEnd > 0 && now > p.leaseEnd:
			for _, other := range m.peers {
				other.leaseEnd = min(other.leaseEnd, p.leaseEnd)
			}
		}
	}
}

func (w *world) anyNode() *simNode { return w.nodes[w.IntN(len(w.nodes))] }

// stopDaemon is SIGTERM, and SIGKILL twenty seconds later.
func (w *world) stopDaemon(n *simNode, then func()) {
	m := n.machine
	if m == nil || n.whenLeft != nil {
		return
	}
	m.Leave(w.clock(n))
	n.whenLeft, n.nextTick = then, w.now
	w.after(20*time.Second, func() {
		if n.machine == m {
			w.killDaemon(n, false)
			then()
		}
	})
}

// turnOff leaves the node's promise in the API, since a plugin that is off cannot withdraw it.
func (w *world) turnOff(n *simNode, length time.Duration) {
	w.note("the plugin is turned off on %s for %s", n.key, length)
	w.stopDaemon(n, func() {
		n.keelsonDownUntil = w.now + length
		w.inBoot(n, length, func() { w.startDaemon(n) })
	})
}

func (w *world) crashDaemon(n *simNode) {
	if w.note("the daemon of %s crashes", n.key); n.machine != nil && n.whenLeft == nil {
		w.killDaemon(n, n.machine.fed > 0)
		w.inBoot(n, time.Second, func() { w.startDaemon(n) })
	}
}

// shutDown gives the node's pods up to a minute to stop.
func (w *world) shutDown(n *simNode, off time.Duration) {
	w.note("%s shuts down for %s", n.key, off)
	w.stopDaemon(n, func() {
		n.keelsonDownUntil = w.now + time.Hour
		w.inBoot(n, w.upTo(time.Minute), func() {
			w.powerOff(n)
			w.after(off, func() { w.powerOn(n) })
		})
	})
}

// annoy does something for which nobody may be reset or taken over, however many others came before it.
func (w *world) annoy() {
	switch n := w.anyNode(); w.IntN(7) {
	case 0:
		w.note("the API is down")
		w.apiDownUntil = w.now + w.upTo(3*time.Minute)
	case 1:
		w.note("Keelson stops on %s", n.key)
		n.keelsonDownUntil = w.now + w.upTo(3*time.Minute)
	case 2:
		w.note("the daemon of %s stalls", n.key)
		n.stalledUntil = w.now + w.upTo(6*time.Second)
	case 3:
		w.crashDaemon(n)
	case 4:
		w.turnOff(n, w.upTo(3*time.Minute))
	case 5:
		w.shutDown(n, w.upTo(3*time.Minute))
	case 6:
		for _, n := range w.nodes {
			w.after(w.upTo(3*time.Second), func() { w.shutDown(n, w.upTo(5*time.Minute)) })
		}
	}
}

func (w *world) cutPower(n *simNode, off time.Duration) {
	w.note("%s loses power for %s", n.key, off)
	w.powerOff(n)
	w.after(off, func() { w.powerOn(n) })
}

// pause is a hypervisor's. It forgets the node's pods, since nothing can keep those from overlapping.
func (w *world) pause(n *simNode, length time.Duration) {
	w.note("%s is paused for %s", n.key, length)
	n.paused, n.frozenUntil, n.began, n.fires = true, w.now+length, n.began+length, n.fires+length
	clear(n.running)
}

func (w *world) isolate(n *simNode, length time.Duration, mute, deaf bool) {
	w.note("%s is mute (%t) and deaf (%t) for %s", n.key, mute, deaf, length)
	for _, other := range w.nodes {
		if mute && other != n {
			w.blocked[[2]*simNode{n, other}] = w.now + length
		}
		if deaf && other != n {
			w.blocked[[2]*simNode{other, n}] = w.now + length
		}
	}
}

// harm does something that may cost a node. Many of the lengths end about when the node is taken over.
func (w *world) harm() {
	length := []time.Duration{w.upTo(2 * time.Minute), 25*time.Second + w.upTo(20*time.Second)}[w.IntN(2)]
	switch n := w.anyNode(); w.IntN(10) {
	case 0:
		w.cutPower(n, length)
	case 1:
		w.isolate(n, length, true, true)
	case 2:
		mute := w.IntN(2) == 0
		w.isolate(n, length, mute, !mute)
	case 3:
		if other := w.anyNode(); other != n {
			w.note("%s cannot reach %s for %s", n.key, other.key, length)
			w.blocked[[2]*simNode{n, other}] = w.now + length
		}
	case 4:
		w.note("%s freezes", n.key)
		n.frozenUntil = w.now + w.upTo(length)
	case 5:
		w.note("the daemon of %s hangs", n.key)
		n.stalledUntil = w.now + length
	case 6:
		w.note("the daemon of %s will stall before its last feed, and after it", n.key)
		n.stallsAfterDecide = WatchdogTimeout - 2*time.Second
		w.isolate(n, length, true, true)
	case 7:
		for _, n := range w.nodes {
			w.cutPower(n, w.upTo(length))
		}
	case 8:
		w.note("%s will come back as it is marked, with a kubelet and no daemon", n.key)
		w.cutPower(n, time.Minute)
		n.keelsonDownUntil = w.now + time.Minute
		w.after(32*time.Second+w.upTo(4*time.Second), func() { w.bootWithDaemonAfter(n, 0, time.Minute) })
	case 9:
		w.turnOff(n, 3*time.Minute)
		for _, other := range w.nodes {
			w.after(10*time.Second, func() { w.crashDaemon(other) })
		}
	}
}

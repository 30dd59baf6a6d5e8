package protocol

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"
)

// step is the grain of the simulation's true time.
const step = 100 * time.Millisecond

// world is a simulated site: nodes that run the real Machine, the network between them, and Kubernetes.
type world struct {
	*rand.Rand
	now   time.Duration
	nodes []*simNode
	// later has what is to happen at each step.
	later map[time.Duration][]func()
	flaw  flaw

	// blocked has, for each direction, until when it drops everything.
	blocked  map[[2]*simNode]time.Duration
	loss     float64
	maxDelay time.Duration

	apiDownUntil  time.Duration
	maxWriteDelay time.Duration
	quorum        []*simNode
	pods          []*simPod

	resets, takeovers int
	history           []string
	violation         error
}

// simNode is a device.
type simNode struct {
	key              Key
	voter, hasDog    bool
	takesPods        bool
	rate             float64
	maxSave          time.Duration
	on               bool
	boots            int
	frozenUntil      time.Duration
	keelsonDownUntil time.Duration
	// paused says that this boot has had its clock and its watchdog stopped, so it may outlive a verdict.
	paused bool

	// On its disk:
	roster  Roster
	waivers Waivers

	// In its memory:
	memory   Memory
	verdicts []Verdict
	// fires is when its watchdog does, or zero.
	fires             time.Duration
	running           map[*simPod]bool
	kubeletAt         time.Duration
	reported, reports bool

	// Its daemon, if that runs:
	machine           *Machine
	began, nextTick   time.Duration
	stalledUntil      time.Duration
	owesFeed, saving  bool
	stallsAfterDecide time.Duration
	whenLeft          func()

	// troubles has the steps in which it had no majority, or could not run.
	troubles []time.Duration

	// Its Node:
	record  Record
	version int
}

func (n *simNode) boot() string { return fmt.Sprint(n.key, "-", n.boots) }

// newWorld has three or five voters, of which the last is a witness, and up to two workers.
func newWorld(seed uint64, flaw flaw) *world {
	w := &world{
		Rand: rand.New(rand.NewPCG(seed, 0)), flaw: flaw,
		later: map[time.Duration][]func(){}, blocked: map[[2]*simNode]time.Duration{},
	}
	voters := []int{3, 3, 3, 5}[w.IntN(4)]
	for i := range voters + w.IntN(3) {
		n := &simNode{
			key: Key(rune('a' + i)), voter: i < voters, takesPods: i != voters-1, hasDog: true,
			rate: []float64{0.98, 1, 1.02}[w.IntN(3)], waivers: Waivers{},
		}
		w.nodes = append(w.nodes, n)
		if w.powerOn(n); n.takesPods {
			w.pods = append(w.pods, &simPod{node: n}, &simPod{node: n, hasVolume: true})
		}
	}
	return w
}

func (w *world) upTo(limit time.Duration) time.Duration {
	return time.Duration(w.Int64N(int64(limit) + 1))
}

func (w *world) after(delay time.Duration, do func()) {
	at := w.now + max(step, delay.Truncate(step))
	w.later[at] = append(w.later[at], do)
}

// inBoot is after, for what a reset calls off.
func (w *world) inBoot(n *simNode, delay time.Duration, do func()) {
	boot := n.boots
	w.after(delay, func() {
		if n.on && n.boots == boot {
			do()
		}
	})
}

func (w *world) note(format string, args ...any) {
	w.history = append(w.history, fmt.Sprint(w.now, " ", fmt.Sprintf(format, args...)))
}

func (w *world) violate(format string, args ...any) {
	if w.violation == nil {
		w.violation = fmt.Errorf(format, args...)
	}
}

func (w *world) runFor(length time.Duration) {
	for end := w.now + length; w.now < end && w.violation == nil; {
		w.now += step
		for _, do := range w.later[w.now] {
			do()
		}
		delete(w.later, w.now)
		for _, n := range w.nodes {
			w.runNode(n)
		}
		w.runKubernetes()
	}
}

func (w *world) awake(n *simNode) bool { return n.on && w.now >= n.frozenUntil }

func (w *world) daemonRuns(n *simNode) bool {
	return w.awake(n) && n.machine != nil && w.now >= n.stalledUntil
}

func (w *world) linked(a, b *simNode) bool {
	return w.now >= w.blocked[[2]*simNode{a, b}] && w.now >= w.blocked[[2]*simNode{b, a}]
}

func (w *world) byKey(key Key) *simNode { return w.nodes[key[0]-'a'] }

func (w *world) clock(n *simNode) time.Duration {
	return time.Duration(float64(w.now-n.began) * n.rate)
}

func (w *world) powerOn(n *simNode) {
	booting := w.upTo(10 * time.Second)
	w.bootWithDaemonAfter(n, booting, booting)
}

func (w *world) bootWithDaemonAfter(n *simNode, kubelet, daemon time.Duration) {
	if n.on {
		return
	}
	n.on, n.boots, n.running, n.kubeletAt = true, n.boots+1, map[*simPod]bool{}, w.now+kubelet
	w.inBoot(n, daemon, func() { w.startDaemon(n) })
}

func (w *world) powerOff(n *simNode) {
	*n = simNode{
		key: n.key, voter: n.voter, hasDog: n.hasDog, takesPods: n.takesPods, rate: n.rate, maxSave: n.maxSave,
		boots: n.boots, roster: n.roster, waivers: n.waivers, record: n.record, version: n.version,
	}
}

// reset is without cause unless the node has had five seconds of trouble in the last thirty.
func (w *world) reset(n *simNode) {
	w.note("%s is reset", n.key)
	recent := slices.DeleteFunc(n.troubles, func(at time.Duration) bool { return at < w.now-30*time.Second })
	if w.resets++; time.Duration(len(recent))*step < 5*time.Second {
		w.violate("%s was reset without cause", n.key)
	}
	w.powerOff(n)
	w.after(w.upTo(40*time.Second), func() { w.powerOn(n) })
}

func (w *world) inTrouble(n *simNode) bool {
	if !w.daemonRuns(n) {
		return true
	}
	reached := 0
	for _, key := range n.memory.Promise.Voters {
		if v := w.byKey(key); slices.Contains(n.memory.WaivedBy, key) || (w.daemonRuns(v) && w.linked(n, v)) {
			reached++
		}
	}
	return reached < majority(len(n.memory.Promise.Voters))
}

func (w *world) startDaemon(n *simNode) {
	if n.machine != nil {
		return
	}
	start := Start{Self: n.key, Boot: n.boot(), Run: fmt.Sprint(w.now), Memory: n.memory, Waivers: maps.Clone(n.waivers)}
	if w.flaw == forgetsWaivers {
		start.Waivers = nil
	}
	n.machine, n.began, n.nextTick = New(start), w.now, w.now
	n.machine.SetRoster(0, n.roster)
}

// killDaemon feeds the watchdog, as the kernel does when a process dies with the device open.
func (w *world) killDaemon(n *simNode, isOpen bool) {
	if isOpen && n.fires != 0 {
		w.feed(n)
	}
	n.machine, n.owesFeed, n.saving, n.stalledUntil, n.whenLeft = nil, false, false, 0, nil
}

func (w *world) feed(n *simNode) { n.fires = w.now + time.Duration(float64(WatchdogTimeout)/n.rate) }

func (w *world) runNode(n *simNode) {
	if n.memory.Promise != nil && w.inTrouble(n) {
		n.troubles = append(n.troubles, w.now)
	}
	if n.fires != 0 && w.now >= n.fires && w.flaw != watchdogResetsNothing {
		w.reset(n)
	}
	if !w.daemonRuns(n) {
		return
	}
	if n.owesFeed {
		w.feed(n)
		n.owesFeed, n.stalledUntil = false, w.now+n.stallsAfterDecide
		n.stallsAfterDecide = 0
		return
	}
	if w.now >= n.nextTick {
		n.nextTick = w.now + Period
		w.tick(n)
	}
	if left := n.whenLeft; left != nil && n.fires == 0 && n.machine.Left(w.clock(n)) {
		w.killDaemon(n, false)
		left()
	}
}

// tick does what the daemon's does.
func (w *world) tick(n *simNode) {
	m, now := n.machine, w.clock(n)
	w.flaw.spoil(m, now)
	action, asks := m.Tick(now)
	switch action {
	case Arm:
		if n.fires = 0; n.hasDog {
			w.feed(n)
			m.Armed(now, int(WatchdogTimeout/time.Second))
		}
	case Disarm:
		n.fires = 0
	case Feed:
		if n.stallsAfterDecide > 0 && w.aboutToLoseLease(m, now) {
			n.owesFeed, n.stalledUntil = true, w.now+n.stallsAfterDecide
		} else {
			w.feed(n)
		}
	case Reset:
		w.reset(n)
		return
	}
	n.memory, n.verdicts = m.Memory(), m.Verdicts(now)
	for _, ask := range asks {
		w.send(ask)
	}
}

// aboutToLoseLease is the worst moment for a stall.
func (w *world) aboutToLoseLease(m *Machine, now time.Duration) bool {
	return !m.backedBy(func(p *peer) bool { return now+Period+step < p.leaseEnd })
}

// send may lose a message, delay it or deliver it again much later.
func (w *world) send(message Message) {
	from, to := w.byKey(message.From), w.byKey(message.To)
	if w.now < w.blocked[[2]*simNode{from, to}] || w.Float64() < w.loss {
		return
	}
	w.after(w.upTo(w.maxDelay), func() { w.deliver(to, message) })
	if w.maxDelay > 0 && w.IntN(50) == 0 {
		w.after(w.upTo(time.Minute), func() { w.deliver(to, message) })
	}
}

func (w *world) deliver(n *simNode, message Message) {
	if !w.daemonRuns(n) {
		return
	}
	m := n.machine
	if w.flaw == leaseCountsFromTheAnswer && message.Answer != nil && message.Echo.Run == m.run {
		message.Echo.At = w.clock(n)
	}
	if answer := m.Receive(w.clock(n), message); answer != nil {
		w.send(*answer)
	}
	if waivers := m.Unsaved(); waivers != nil && !n.saving {
		n.saving = true
		w.after(w.upTo(n.maxSave), func() {
			if n.machine == m {
				n.waivers, n.saving = waivers, false
				m.Saved(waivers)
			}
		})
	}
}

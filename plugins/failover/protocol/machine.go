package protocol

import (
	"maps"
	"slices"
	"time"
)

// Start is what a [Machine] begins with.
type Start struct {
	Self Key
	Boot string
	// Run is new each time the daemon starts.
	Run     string
	Memory  Memory
	Waivers Waivers
}

// Machine is one node's part in the protocol. It is not safe for concurrent use.
type Machine struct {
	self         Key
	boot, run    string
	leaving      bool
	leavingSince time.Duration

	// peers keeps a node that has gone from the roster, since its promise or this node's may still name the other.
	peers             map[Key]*peer
	voter, mayPromise bool
	onTrial           bool

	memory    Memory
	releasing bool
	fed       time.Duration
	nextArm   time.Duration

	// A waiver stops this voter's testimony at once, but the node learns of it only once it is saved.
	waivers, saved Waivers
}

// peer is what this run knows of another node.
type peer struct {
	Member
	listed bool
	// promiseSeen and stageSeen are when the roster first had its present Promise and Stage.
	promiseSeen, stageSeen time.Duration

	// As an asker: when it was last granted a lease, and whether it then knew that this voter is leaving, and
	// needed nothing more of it.
	granted       time.Duration
	heard, parted bool

	// As a voter: its latest answer, when that was asked for, and the end of its latest lease.
	answer          Answer
	stamp           Stamp
	asked, leaseEnd time.Duration
}

// New returns a machine whose clock is at zero. It counts every silence from then, and holds no lease.
func New(start Start) *Machine {
	m := &Machine{
		self: start.Self, boot: start.Boot, run: start.Run, memory: start.Memory,
		peers: map[Key]*peer{}, waivers: Waivers{}, saved: maps.Clone(start.Waivers),
	}
	maps.Copy(m.waivers, start.Waivers)
	return m
}

// SetRoster tells the machine of the cluster.
func (m *Machine) SetRoster(now time.Duration, roster Roster) {
	m.mayPromise, m.onTrial = roster.PromiseIn == m.boot, roster.OnTrial
	for _, p := range m.peers {
		p.listed = false
	}
	for _, member := range roster.Members {
		if member.Key == m.self {
			m.voter = member.Voter
			continue
		}
		p := m.peers[member.Key]
		if p == nil {
			p = &peer{granted: now}
			m.peers[member.Key] = p
		}
		if p.Promise == nil || member.Promise == nil || p.Promise.ID != member.Promise.ID {
			p.promiseSeen, p.stageSeen = now, now
		}
		if p.Stage != member.Stage {
			p.stageSeen = now
		}
		p.Member, p.listed = member, true
	}
}

// Peer returns the node that has a key. Messages from any other are not for [Machine.Receive].
func (m *Machine) Peer(key Key) (Member, bool) {
	if p := m.peers[key]; p != nil {
		return p.Member, true
	}
	return Member{}, false
}

// inOrder keeps a run the same for the same inputs.
func (m *Machine) inOrder() (peers []*peer) {
	for _, key := range slices.Sorted(maps.Keys(m.peers)) {
		peers = append(peers, m.peers[key])
	}
	return peers
}

// Tick returns what to do with the watchdog now, and then what to send. Save [Machine.Memory] before either.
func (m *Machine) Tick(now time.Duration) (action Action, asks []Message) {
	action = m.keepPromise(now)
	for _, p := range m.inOrder() {
		if depends := m.dependsOn(p.Key); depends || (p.listed && p.Voter) {
			ask := &Ask{}
			if depends {
				ask.Promise, ask.Release = m.memory.Promise.ID, m.releasing
			}
			asks = append(asks, Message{From: m.self, To: p.Key, Stamp: Stamp{m.run, now}, Echo: p.stamp, Ask: ask})
		}
	}
	return action, asks
}

// Receive takes a message, and returns the answer to send back, if any.
func (m *Machine) Receive(now time.Duration, message Message) *Message {
	p := m.peers[message.From]
	switch {
	case p == nil || message.To != m.self:
	case message.Ask != nil:
		answer := m.answer(now, p, *message.Ask, message.Echo)
		return &Message{From: m.self, To: p.Key, Stamp: Stamp{m.run, now}, Echo: message.Stamp, Answer: &answer}
	case message.Answer != nil && message.Echo.Run == m.run && message.Echo.At >= p.asked:
		p.answer, p.stamp, p.asked = *message.Answer, message.Stamp, message.Echo.At
		m.noteAnswer(p)
	}
	return nil
}

// Leave begins an orderly stop: this node asks to be freed of its promise, and frees the nodes that count on it.
func (m *Machine) Leave(now time.Duration) { m.leaving, m.leavingSince = true, now }

// Left says whether the daemon may now exit, once it has stopped the watchdog.
func (m *Machine) Left(now time.Duration) bool {
	return m.leaving && m.memory.Promise == nil && !slices.ContainsFunc(m.inOrder(), func(p *peer) bool {
		return p.heard && !p.parted && now-p.granted <= contactLimit
	})
}

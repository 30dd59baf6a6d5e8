package protocol

import (
	"slices"
	"time"
)

// Action is what to do with the watchdog.
type Action int

// The actions.
const (
	// Disarm stops the watchdog, if it runs.
	Disarm Action = iota
	// Arm starts it. Call [Machine.Armed] if that works.
	Arm
	// Feed restarts its timer.
	Feed
	// Starve leaves it alone. Not even open it, since that feeds it.
	Starve
	// Reset resets the node at once, because the watchdog should have by now.
	Reset
)

// Memory returns what a later run in this boot must start with.
func (m *Machine) Memory() Memory { return m.memory }

// Armed makes a promise, for a watchdog that has just been started with this timeout.
func (m *Machine) Armed(now time.Duration, timeoutSeconds int) {
	id := PromiseID{Boot: m.boot, Serial: m.memory.Serial + 1}
	promise := &Promise{ID: id, Voters: m.candidates(now), TimeoutSeconds: timeoutSeconds}
	m.memory, m.fed, m.releasing = Memory{Serial: id.Serial, Promise: promise}, now, false
}

func (m *Machine) keepPromise(now time.Duration) Action {
	promise := m.memory.Promise
	if promise != nil && m.backedBy(func(*peer) bool { return false }) {
		promise, m.memory = nil, Memory{Serial: m.memory.Serial}
	}
	if promise == nil {
		if now < m.nextArm || m.candidates(now) == nil {
			return Disarm
		}
		m.nextArm = now + armRetry
		return Arm
	}
	m.releasing = m.releasing || m.leaving || !m.mayPromise || m.outdated(now)
	switch {
	case m.backedBy(func(p *peer) bool { return now < p.leaseEnd }):
		m.fed = now
		return Feed
	case now > m.fed+promise.timeout():
		return Reset
	}
	return Starve
}

// backedBy says whether a majority of the promise's voters is this node, has waived it, or passes the test.
func (m *Machine) backedBy(test func(*peer) bool) bool {
	voters, backers := m.memory.Promise.Voters, 0
	for _, key := range voters {
		if p := m.peers[key]; !m.dependsOn(key) || (p != nil && test(p)) {
			backers++
		}
	}
	return backers >= majority(len(voters))
}

// dependsOn says whether a voter could testify against this node's promise.
func (m *Machine) dependsOn(key Key) bool {
	return m.memory.Promise != nil && key != m.self &&
		slices.Contains(m.memory.Promise.Voters, key) && !slices.Contains(m.memory.WaivedBy, key)
}

func (m *Machine) noteAnswer(p *peer) {
	if p.answer.Granted {
		p.leaseEnd = p.asked + lease
	}
	if m.dependsOn(p.Key) && p.answer.Waived.covers(m.memory.Promise.ID) {
		m.memory.WaivedBy = append(slices.Clip(m.memory.WaivedBy), p.Key)
	}
}

// candidates returns the voters for a new promise, or nil if none may be made. They are those that answer now, so
// that a voter which is off, or has gone back to an older release, is not counted on. Nor is one that may yet.
func (m *Machine) candidates(now time.Duration) (voters []Key) {
	if m.voter {
		voters = append(voters, m.self)
	}
	all := len(voters)
	for _, p := range m.inOrder() {
		if p.listed && p.Voter {
			if all++; p.answer.Granted && !p.answer.Leaving && now-p.asked <= contactLimit {
				voters = append(voters, p.Key)
			}
		}
	}
	if m.leaving || !m.mayPromise || len(voters) < max(MinVoters, majority(all)) {
		return nil
	}
	return voters
}

// outdated says whether a voter has left the cluster, or a new promise would have one that this one lacks.
func (m *Machine) outdated(now time.Duration) bool {
	return slices.ContainsFunc(m.inOrder(), func(p *peer) bool { return m.dependsOn(p.Key) && !p.listed }) ||
		slices.ContainsFunc(m.candidates(now), func(key Key) bool { return key != m.self && !m.dependsOn(key) })
}

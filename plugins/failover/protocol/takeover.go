package protocol

import (
	"slices"
	"time"
)

// Stage is how far a node has been taken over.
type Stage int

// The stages, in order.
const (
	InService Stage = iota
	// Marked keeps the node's kubelet from starting pods, should it come back.
	Marked
	// OutOfService lets its pods and volumes go.
	OutOfService
)

// Verdict says that the boot in which a node made a promise has ended. That stays true, however late it is acted on.
type Verdict struct {
	Node    Key       `json:"node"`
	Promise PromiseID `json:"promise"`
	// Allows is the stage that the node may be taken to.
	Allows Stage `json:"allows"`
}

// Verdicts lists the nodes that have surely been reset, and have not been heard since.
func (m *Machine) Verdicts(now time.Duration) (verdicts []Verdict) {
	for _, p := range m.inOrder() {
		if !m.voter || !p.listed || p.Promise == nil || !m.proved(now, p) {
			continue
		}
		verdict := Verdict{Node: p.Key, Promise: p.Promise.ID, Allows: Marked}
		if p.Stage == OutOfService || (p.Stage == Marked && now-p.stageSeen >= markTime) {
			verdict.Allows = OutOfService
		}
		verdicts = append(verdicts, verdict)
	}
	return verdicts
}

// proved wants a majority to have been silent through one stretch of time, in all of which the promise bound the node.
func (m *Machine) proved(now time.Duration, accused *peer) bool {
	promise, witnesses := accused.Promise, 0
	needed := silenceNeeded(promise.timeout())
	if now-accused.promiseSeen < needed {
		return false
	}
	for _, key := range promise.Voters {
		var testimony []Silence
		if p := m.peers[key]; key == m.self {
			testimony = m.testimony(now)
		} else if p != nil && now-p.asked <= testimonyLimit {
			testimony = p.answer.Silent
		}
		if slices.ContainsFunc(testimony, func(s Silence) bool {
			return s.Node == accused.Key && s.For >= needed && !s.Waived.covers(promise.ID)
		}) {
			witnesses++
		}
	}
	return witnesses >= majority(len(promise.Voters))
}

// Record is what a Node says of its takeover.
type Record struct {
	Key Key
	// Boot is the one that its kubelet last reported.
	Boot    string
	Promise *Promise
	Stage   Stage
	// StageBoot is the boot that Stage was set for.
	StageBoot string
}

// Binding returns the published promise, unless the node has booted since. It may then run a release that makes none.
func (r Record) Binding() *Promise {
	if r.Promise == nil || r.Promise.ID.Boot != r.Boot {
		return nil
	}
	return r.Promise
}

// Next returns the stage that the node should be at. Write it only if the Node has not changed since it was read.
func (r Record) Next(verdicts []Verdict) Stage {
	if r.Stage != InService && r.StageBoot != r.Boot {
		return InService
	}
	if promise := r.Binding(); promise != nil && slices.ContainsFunc(verdicts, func(v Verdict) bool {
		return v.Node == r.Key && v.Promise == promise.ID && v.Allows > r.Stage
	}) {
		return r.Stage + 1
	}
	return r.Stage
}

package protocol

import "time"

// Stamp is a moment in one run of a daemon. Only that run can compare it with another.
type Stamp struct {
	Run string        `json:"run"`
	At  time.Duration `json:"at"`
}

// Message is an Ask or an Answer. It may be lost, late or repeated, but the caller has made sure who sent it.
type Message struct {
	From  Key   `json:"from"`
	To    Key   `json:"to"`
	Stamp Stamp `json:"stamp"`
	// Echo is the latest Stamp that the sender has had from the receiver.
	Echo   Stamp   `json:"echo"`
	Ask    *Ask    `json:"ask,omitempty"`
	Answer *Answer `json:"answer,omitempty"`
}

// Ask asks a voter for a lease.
type Ask struct {
	// Promise is set while the sender is bound by one that names this voter, and has no waiver from it.
	Promise PromiseID `json:"promise,omitzero"`
	// Release asks for that waiver.
	Release bool `json:"release,omitempty"`
}

// Answer is a voter's.
type Answer struct {
	Granted bool `json:"granted,omitempty"`
	// Leaving says that the voter is about to stop or is on trial, so no new promise should name it.
	Leaving bool `json:"leaving,omitempty"`
	// Waived is the asker's latest promise of which the voter has a waiver on its disk.
	Waived PromiseID `json:"waived,omitzero"`
	// Silent is the voter's testimony.
	Silent []Silence `json:"silent,omitempty"`
}

// Silence says for how long a voter has granted a node nothing.
type Silence struct {
	Node Key           `json:"node"`
	For  time.Duration `json:"for"`
	// Waived is the latest promise against which this must not be held.
	Waived PromiseID `json:"waived,omitzero"`
}

package protocol

import (
	"net/netip"
	"time"
)

// Key is a node's name and public key. A node that loses its disk, and its waivers with it, becomes another voter.
type Key string

// PromiseID names a promise among those of one node.
type PromiseID struct {
	Boot   string `json:"boot"`
	Serial int    `json:"serial"`
}

// covers says whether a waiver of id also frees other. A node makes a promise only when it is free of the last.
func (id PromiseID) covers(other PromiseID) bool {
	return id.Boot == other.Boot && id.Serial >= other.Serial
}

// Promise is a node's word that its watchdog resets it unless a majority of Voters grants it a lease.
type Promise struct {
	ID     PromiseID `json:"id"`
	Voters []Key     `json:"voters"`
	// TimeoutSeconds is the watchdog's.
	TimeoutSeconds int `json:"timeoutSeconds"`
}

func (p Promise) timeout() time.Duration { return time.Duration(p.TimeoutSeconds) * time.Second }

// Roster is the cluster as this node last read it from the API.
type Roster struct {
	// Members includes this node.
	Members []Member `json:"members"`
	// PromiseIn is the boot in which this node may make a promise, if any.
	PromiseIn string `json:"promiseIn,omitempty"`
	// OnTrial says that this node may fall back, without a waiver, to a release that does not vote.
	OnTrial bool `json:"onTrial,omitempty"`
}

// Member is a node that has published a key.
type Member struct {
	Key     Key            `json:"key"`
	Address netip.AddrPort `json:"address"`
	Voter   bool           `json:"voter,omitempty"`
	// Promise is the one that it has published, if that is of the boot that its kubelet last reported.
	Promise *Promise `json:"promise,omitempty"`
	Stage   Stage    `json:"stage,omitempty"`
	// StageBoot is the boot that Stage was set for. The node may be in a later one.
	StageBoot string `json:"stageBoot,omitempty"`
}

// Waivers has, for each node, the latest promise that this voter has waived. It must outlast a power cut.
type Waivers map[Key]PromiseID

// Memory is what must outlast the daemon, but not the boot.
type Memory struct {
	// Serial is that of the latest promise.
	Serial int `json:"serial,omitempty"`
	// Promise is the one that binds this node, if any.
	Promise  *Promise `json:"promise,omitempty"`
	WaivedBy []Key    `json:"waivedBy,omitempty"`
}

package protocol

import (
	"maps"
	"time"
)

// answer grants a lease only to a node that hears this voter too. A node that is deaf resets itself, and its
// silence should count from when it went deaf.
func (m *Machine) answer(now time.Duration, p *peer, ask Ask, echo Stamp) Answer {
	// A boot outlives its verdict if it was paused, with its clock and its watchdog. Only a reset lifts its taints.
	condemned := p.Stage != InService && ask.Promise.Boot == p.StageBoot
	granted := !condemned && echo.Run == m.run && now-echo.At <= contactLimit
	if granted {
		depends := ask.Promise != PromiseID{}
		p.granted, p.heard, p.parted = now, true, m.leaving && echo.At > m.leavingSince && !depends
		if depends && (ask.Release || m.leaving) && !m.waivers[p.Key].covers(ask.Promise) {
			m.waivers[p.Key] = ask.Promise
		}
	}
	return Answer{Granted: granted, Leaving: m.leaving || m.onTrial, Waived: m.saved[p.Key], Silent: m.testimony(now)}
}

func (m *Machine) testimony(now time.Duration) (silent []Silence) {
	for _, p := range m.inOrder() {
		if quiet := now - p.granted; p.listed && p.Promise != nil && quiet > lease && (p.heard || quiet > patience) {
			silent = append(silent, Silence{Node: p.Key, For: quiet, Waived: m.waivers[p.Key]})
		}
	}
	return silent
}

// Unsaved returns all waivers if any is not on the disk yet, and otherwise nil.
func (m *Machine) Unsaved() Waivers {
	if maps.Equal(m.waivers, m.saved) {
		return nil
	}
	return maps.Clone(m.waivers)
}

// Saved says that what [Machine.Unsaved] returned would now outlast a power cut.
func (m *Machine) Saved(waivers Waivers) { m.saved = waivers }

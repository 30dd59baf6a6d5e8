package scheduler

import (
	"slices"
	"time"
)

// gate holds an Apply back until the task's waits are over.
type gate struct {
	blockers []string
	// hopeless means that one of the blockers is.
	hopeless bool
	// limitedSince is when only limited waits were left.
	limitedSince time.Time
	// next is when the first of them runs out.
	next time.Time
	// waived lists limited waits that ran out. They do not delay a repair
	// again, unless their task has been ready since.
	waived []string
}

func (g *gate) open() bool { return len(g.blockers) == 0 }

// update takes the outstanding waits, and says whether that opened the gate.
func (g *gate) update(waits []Wait, hopeless bool) (opened bool) {
	g.hopeless = hopeless
	wasOpen, now := g.open(), time.Now()
	g.waived = slices.DeleteFunc(g.waived, func(name string) bool {
		return !slices.ContainsFunc(waits, func(wait Wait) bool { return wait.On == name })
	})
	if len(waits) == 0 || slices.ContainsFunc(waits, func(wait Wait) bool { return wait.Limit == 0 }) {
		g.limitedSince = time.Time{}
	} else {
		setOnce(&g.limitedSince)
	}
	g.blockers, g.next = nil, time.Time{}
	for _, wait := range waits {
		switch end := g.limitedSince.Add(wait.Limit); {
		case wait.Limit > 0 && slices.Contains(g.waived, wait.On):
		case g.limitedSince.IsZero():
			g.blockers = append(g.blockers, wait.On)
		case now.Before(end):
			g.blockers, g.next = append(g.blockers, wait.On), earliest(g.next, end)
		default:
			g.waived = append(g.waived, wait.On)
		}
	}
	return g.open() && !wasOpen
}

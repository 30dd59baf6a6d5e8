package scheduler

import (
	"slices"
	"time"
)

// gate blocks an Apply until the task's waits are over.
type gate struct {
	blockers []string
	// needsAction means that one of the blockers will not get ready by itself.
	needsAction bool
	// limitedSince is when only limited waits were left.
	limitedSince time.Time
	// next is when the first of them runs out.
	next time.Time
	// expiredWaits lists limited waits that ran out. They do not delay a repair
	// again, unless their task has been ready since.
	expiredWaits []string
}

func (g *gate) open() bool { return len(g.blockers) == 0 }

// update takes the outstanding waits, and says whether that opened the gate.
func (g *gate) update(waits []Wait, needsAction bool) (opened bool) {
	g.needsAction = needsAction
	wasOpen, now := g.open(), time.Now()
	g.expiredWaits = slices.DeleteFunc(g.expiredWaits, func(name string) bool {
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
		case wait.Limit > 0 && slices.Contains(g.expiredWaits, wait.On):
		case g.limitedSince.IsZero():
			g.blockers = append(g.blockers, wait.On)
		case now.Before(end):
			g.blockers, g.next = append(g.blockers, wait.On), earliest(g.next, end)
		default:
			g.expiredWaits = append(g.expiredWaits, wait.On)
		}
	}
	return g.open() && !wasOpen
}

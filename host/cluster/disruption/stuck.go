package disruption

import (
	"context"
	"strings"
	"sync"
	"time"

	"keelson.dev/keelson/sdk"
)

// What a release has broken must not keep out the release that fixes it.

const (
	// stuckSuffix ends the lock's entry of a node that is back, and will not get ready by itself.
	stuckSuffix = "; it is back, and stays broken"
	// silenceLimit outlasts the restart of a plugin, and the pause between two tries of an upgrade.
	silenceLimit = 2 * time.Minute
)

// GoingDown reports whether a drain for a reboot or an upgrade has begun in this boot.
func (m *Manager) GoingDown() bool {
	i := m.known.Load()
	return i != nil && i.Action != "" && i.Action != sdk.Drain && i.BootID == m.BootID
}

// updateLockEntry keeps this node's entry, if it has one, true to whether the node is stuck.
func (m *Manager) updateLockEntry(ctx context.Context, i intent) error {
	self, err := m.Facts.Node(ctx)
	if err != nil {
		return err
	}
	entry := i.String()
	if m.Stuck != nil && m.Stuck() {
		entry += stuckSuffix
	}
	l, err := readLock(ctx, m.Kube)
	if held := l.reason(self.Name); err != nil || held == "" || held == entry {
		return err
	}
	return l.take(ctx, self.Name, entry)
}

// yields says whether a holder lets an outage pass: an upgrade, but not the one that it is stuck after.
func (l lock) yields(holder sdk.Member, outage sdk.Outage) bool {
	own, stuck := strings.CutSuffix(l.reason(holder.Name), stuckSuffix)
	other := intent{Action: outage.Action, Reason: outage.Reason}
	return stuck && holder.Ready && outage.Action == sdk.Upgrade && own != other.String()
}

// Silences follows the Guards that give no answer. The zero value knows of none.
type Silences struct {
	mu     sync.Mutex
	byName map[string]silence
}

type silence struct{ first, last time.Time }

// Lasts notes whether a Guard was silent, and reports whether it has been so
// each time that it was asked, for longer than a passing fault would explain.
func (s *Silences) Lasts(name string, silent bool) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !silent {
		delete(s.byName, name)
		return false
	}
	if s.byName == nil {
		s.byName = map[string]silence{}
	}
	known, now := s.byName[name], time.Now()
	if now.Sub(known.last) > silenceLimit {
		known.first = now
	}
	s.byName[name] = silence{known.first, now}
	return now.Sub(known.first) >= silenceLimit
}

// unready pods serve nobody, so a budget that keeps one in place protects nothing.
func unready(pod sdk.Object) bool { return pod.Condition("Ready").String("status") != "True" }

// ended pods may linger all the same, as for a finalizer whose controller is broken.
func ended(pod sdk.Object) bool {
	for _, container := range pod.Objects("status", "containerStatuses") {
		if container.Object("state", "running") != nil {
			return false
		}
	}
	return true
}

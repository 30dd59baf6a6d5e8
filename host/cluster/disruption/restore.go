package disruption

import (
	"context"
	"errors"
	"fmt"
	"time"

	"keelson.dev/keelson/host/services/state"
	"keelson.dev/keelson/sdk"
)

const (
	intentKey = "outage"
	// readyPoll paces the wait for the device, after a reboot on purpose.
	readyPoll = 500 * time.Millisecond
)

// intent is the outage that this node is in. The zero value is none.
type intent struct {
	Action sdk.Action `json:"action"`
	Reason string     `json:"reason,omitempty"`
	BootID string     `json:"bootID"`
	// NodeUID tells the Node that was drained from a later one of its name.
	NodeUID string `json:"nodeUID,omitempty"`
	// Cordoned means that the cordon is this outage's own.
	Cordoned bool `json:"cordoned,omitempty"`
	// Alone means that there is no other node, and so no lock.
	Alone bool `json:"alone,omitempty"`
	// Done means that the drain ended well.
	Done bool `json:"done,omitempty"`
}

func (i intent) String() string {
	if i.Reason == "" {
		return string(i.Action)
	}
	return fmt.Sprintf("%s: %s", i.Action, i.Reason)
}

func (m *Manager) intent(ctx context.Context) (intent, error) {
	i, err := state.Load[intent](ctx, m.State, intentKey)
	m.known.Store(&i)
	return i, err
}

func (m *Manager) remember(ctx context.Context, i intent) error {
	if err := state.Save(ctx, m.State, intentKey, i); err != nil {
		return fmt.Errorf("record the outage for the next boot: %w", err)
	}
	m.known.Store(&i)
	return nil
}

// Warnings says if the node is out of service.
func (m *Manager) Warnings() []string {
	i := m.known.Load()
	switch {
	case i == nil || i.Action == "":
		return nil
	case i.Alone && i.BootID != m.BootID:
		return []string{fmt.Sprintf("this node takes no new pods until its kubelet is back (%s)", i)}
	case i.Action == sdk.Stop, i.Action != sdk.Drain && i.BootID != m.BootID:
		return []string{fmt.Sprintf("no other node may go down until this one is ready (%s)", i)}
	}
	return []string{fmt.Sprintf(`this node is out of service (%s); "keelson uncordon" ends that`, i)}
}

// Uncordon implements [sdk.Downtime].
func (m *Manager) Uncordon(ctx context.Context) error {
	if !m.busy.TryLock() {
		return errors.New("this node is being drained or put back: interrupt that, or wait for it to end")
	}
	defer m.changes.Changed(struct{}{})
	defer m.busy.Unlock()
	return m.restore(ctx, true)
}

// Drained reports whether a drain for this action has ended well in this boot.
func (m *Manager) Drained(ctx context.Context, action sdk.Action) bool {
	i, err := m.intent(ctx)
	return err == nil && i.Done && i.Action == action && i.BootID == m.BootID
}

// Abandon implements [sdk.Downtime].
func (m *Manager) Abandon(ctx context.Context) error {
	m.busy.Lock()
	defer m.changes.Changed(struct{}{})
	defer m.busy.Unlock()
	i, err := m.intent(ctx)
	if err != nil || i.Action == "" || i.Action == sdk.Drain || i.Action == sdk.Stop {
		return err
	}
	if i.Done = false; m.stopped(ctx) && !i.Alone { // the lock is still needed for that
		i.Action, i.Reason, i.Done = sdk.Stop, "", true
	}
	return m.remember(ctx, i)
}

func (m *Manager) stopped(ctx context.Context) bool { return m.Stopped != nil && m.Stopped(ctx) }

// restore lifts a cordon that is not the outage's own only if told to.
func (m *Manager) restore(ctx context.Context, anyCordon bool) error {
	i, err := m.intent(ctx)
	if err != nil {
		return err
	}
	self, err := m.Facts.Node(ctx)
	if err != nil {
		return err
	}
	if i.Cordoned || anyCordon {
		if err := m.uncordon(ctx, self.Name); err != nil {
			return err
		}
	}
	l, err := readLock(ctx, m.Kube)
	if err == nil {
		err = l.release(ctx, self.Name)
	}
	if err == nil {
		err = m.State.Delete(ctx, intentKey)
	}
	if err == nil {
		m.known.Store(nil)
	}
	return err
}

func (m *Manager) uncordon(ctx context.Context, name string) error {
	err := patch(ctx, m.Kube, sdk.NodeRef(name), sdk.Object{"spec": sdk.Object{"unschedulable": nil}})
	return sdk.IgnoreNotFound(err)
}

// Recover finishes what a reboot, a stop or a kill left. Call it again when what it
// read changes, and after the time that it returns.
func (m *Manager) Recover(ctx context.Context) (again time.Duration, _ error) {
	m.changes.Note(ctx, struct{}{})
	i, err := m.intent(ctx)
	if err != nil || m.stopped(ctx) {
		return 0, err
	}
	if unfinished, err := m.unfinished(ctx, i); err != nil || !unfinished || !m.busy.TryLock() {
		return 0, err
	}
	defer m.busy.Unlock()
	if now, err := m.intent(ctx); err != nil || now != i || m.stopped(ctx) {
		return readyPoll, err
	}
	if !i.Done || i.Action == sdk.Drain {
		return 0, m.restore(ctx, false)
	}
	// The cordon goes first: a component may need a pod here to be ready.
	if i.Cordoned {
		if lifted, err := m.uncordonOnceBack(ctx); err != nil || !lifted {
			return 0, err
		}
		i.Cordoned = false
		if err := m.remember(ctx, i); err != nil {
			return 0, err
		}
	}
	if i.Alone {
		return 0, m.restore(ctx, false)
	}
	// A slot on trial may yet reboot, asking nobody. In this order: the commit
	// withdraws the readiness of whatever waited for it.
	if onTrial, err := sdk.OnTrial(ctx, m.Facts); err != nil || onTrial {
		return readyPoll, err
	}
	if !m.Ready() {
		return readyPoll, m.updateLockEntry(ctx, i)
	}
	return 0, m.restore(ctx, false)
}

// unfinished says whether there is anything to recover. That includes what
// belongs to a predecessor: the lock of a disk that was replaced, or the drain
// of a Node that has since left its cluster.
func (m *Manager) unfinished(ctx context.Context, i intent) (bool, error) {
	if i.Action != "" && (!i.Done || i.Action != sdk.Drain) {
		return !i.Done || i.Action == sdk.Stop || i.BootID != m.BootID, nil
	}
	self, unnamed := m.Facts.Node(ctx)
	if unnamed != nil {
		return false, nil //nolint:nilerr // its name wakes the caller
	}
	if i.Action == "" {
		l, err := readLock(ctx, m.Kube)
		return l.reason(self.Name) != "", err
	}
	node, err := m.Kube.Get(ctx, sdk.NodeRef(self.Name))
	if errors.Is(err, sdk.ErrNotFound) {
		return false, nil
	}
	return i.NodeUID != "" && i.NodeUID != node.String("metadata", "uid"), err
}

func (m *Manager) uncordonOnceBack(ctx context.Context) (bool, error) {
	self, err := m.Facts.Node(ctx)
	if err != nil {
		return false, err
	}
	back, err := m.Kube.Check(ctx, sdk.Condition{Object: sdk.NodeRef(self.Name)})
	if err != nil || !back.Ready {
		return false, err
	}
	return true, m.uncordon(ctx, self.Name)
}

package disruption

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"keelson.dev/keelson/host/scheduler/progress"
	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/host/services/state"
	"keelson.dev/keelson/sdk"
)

const (
	defaultTimeout = 5 * time.Minute
	// forcedTimeout is a pod's default grace period, and a little.
	forcedTimeout = 35 * time.Second
	// stepTimeout bounds a few calls to an API that may be away.
	stepTimeout = 10 * time.Second
)

// Options is what the manager needs from the rest of the host.
type Options struct {
	Kube   sdk.Kube
	Facts  sdk.Facts
	State  state.Bucket
	BootID string
	// Clustered says whether the device is meant to have a Kubernetes API.
	Clustered func() bool
	// Lone says whether the config rules out any other node.
	Lone func() bool
	// Stopped, if set, says whether the engine is stopped, and notes that as read.
	Stopped func(ctx context.Context) bool
	// Guards asks them all, and returns every refusal.
	Guards func(ctx context.Context, disruption sdk.Disruption) error
	// Ready says whether the device is, but for what its release found broken.
	Ready func() bool
	// Stuck, if set, says whether it will stay unready until something changes.
	Stuck func() bool
}

// Manager implements [sdk.Downtime], but for Reboot. It reports through package progress.
type Manager struct {
	Options
	// busy is held throughout a drain or its undoing.
	busy    sync.Mutex
	known   atomic.Pointer[intent]
	changes reads.Topics[struct{}]
}

// attempt is one outage in the making.
type attempt struct {
	*Manager
	sdk.Outage
	self sdk.NodeFacts
	// members is empty if there is no cluster, or force went ahead without it.
	members sdk.Members
}

func (m *Manager) begin(ctx context.Context, outage sdk.Outage) (*attempt, error) {
	if !slices.Contains([]sdk.Action{sdk.Drain, sdk.Reboot, sdk.Upgrade}, outage.Action) || outage.Timeout < 0 {
		const refusal = "an outage needs the action drain, reboot or upgrade, and no negative timeout; got %q and %s"
		return nil, sdk.Permanent(fmt.Errorf(refusal, outage.Action, outage.Timeout))
	}
	a := &attempt{Manager: m, Outage: outage}
	if a.Timeout = cmp.Or(outage.Timeout, defaultTimeout); outage.Force {
		a.Timeout = cmp.Or(outage.Timeout, forcedTimeout)
	}
	return a, a.unlessForced(ctx, a.readCluster(ctx))
}

func (a *attempt) readCluster(ctx context.Context) error {
	if !a.Clustered() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	var err error
	if a.self, err = a.Facts.Node(ctx); err == nil {
		a.members, err = a.Facts.Cluster(ctx)
	}
	if err != nil {
		return fmt.Errorf("cannot read the cluster's state: %w", err)
	}
	return nil
}

func (a *attempt) unlessForced(ctx context.Context, err error) error {
	if err != nil && a.Force {
		say(ctx, "overruled: %v", err)
		return nil
	}
	return err
}

func say(ctx context.Context, format string, args ...any) {
	text := fmt.Sprintf(format, args...)
	progress.Report(ctx, text, text)
}

func (a *attempt) askGuards(ctx context.Context) error {
	size := max(1, a.members.Size())
	return a.Guards(ctx, sdk.Disruption{Action: a.Action, ClusterSize: size, AllowStop: a.AllowStop})
}

// Ask implements [sdk.Downtime].
func (m *Manager) Ask(ctx context.Context, outage sdk.Outage) error {
	a, err := m.begin(ctx, outage)
	if err != nil || outage.Force {
		return err
	}
	if len(a.members) > 1 {
		l, err := readLock(ctx, m.Kube)
		if err = cmp.Or(err, l.objection(a.self, a.members, a.Outage)); err != nil {
			return err
		}
	}
	return a.askGuards(ctx)
}

// Drain implements [sdk.Downtime].
func (m *Manager) Drain(ctx context.Context, outage sdk.Outage) error {
	if !m.busy.TryLock() {
		return errBusy
	}
	defer m.changes.Changed(struct{}{})
	defer m.busy.Unlock()
	a, err := m.begin(ctx, outage)
	if err != nil {
		return err
	}
	if len(a.members) == 0 {
		if a.Action == sdk.Drain {
			return errors.New("there is no Kubernetes API to drain the node through")
		}
		return a.unlessForced(ctx, a.askGuards(ctx))
	}
	before, err := m.intent(ctx)
	if err = a.unlessForced(ctx, err); err != nil {
		return err
	}
	return m.undoFailed(ctx, before, a.run(ctx, before))
}

func (a *attempt) run(ctx context.Context, before intent) error {
	goal := intent{Action: a.Action, Reason: a.Reason, BootID: a.BootID, Cordoned: before.Cordoned}
	// A node that is alone and comes back has no use for the lock. It is cordoned
	// all the same, so that pods which a component's Stop ends do not come back.
	goal.Alone = len(a.members) == 1 && a.Action != sdk.Drain
	if before.Done && before.Action == sdk.Drain {
		goal = before // an operator's drain outlasts a reboot
	}
	// An earlier outage stays stored until this one has drained the node, so a refusal leaves it as it was.
	now := goal
	if before.Done {
		now = before
	}
	// What is about to be done is on disk first, so that it can be undone.
	return a.inOrder(ctx,
		func() error { return a.remember(ctx, now) },
		func() error { return a.takeLock(ctx, goal) },
		func() error { return a.askGuards(ctx) },
		func() error { return a.cordon(ctx, &now) },
		func() error { return a.evict(ctx) },
		func() error {
			goal.NodeUID, goal.Cordoned, goal.Done = now.NodeUID, now.Cordoned, true
			return a.remember(ctx, goal)
		},
	)
}

// inOrder ends at the first step that fails, unless the outage is forced.
func (a *attempt) inOrder(ctx context.Context, steps ...func() error) error {
	for _, step := range steps {
		if err := cmp.Or(a.unlessForced(ctx, step()), ctx.Err()); err != nil {
			return err
		}
	}
	return nil
}

func (a *attempt) takeLock(ctx context.Context, now intent) error {
	if now.Alone {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	for {
		l, err := readLock(ctx, a.Kube)
		if err == nil {
			err = a.unlessForced(ctx, l.objection(a.self, a.members, a.Outage))
		}
		if err == nil {
			err = l.take(ctx, a.self.Name, now.String())
		}
		if !errors.Is(err, sdk.ErrConflict) {
			return err
		}
	}
}

func (a *attempt) cordon(ctx context.Context, now *intent) error {
	node, err := a.Kube.Get(ctx, sdk.NodeRef(a.self.Name))
	if now.NodeUID = node.String("metadata", "uid"); err != nil || node.Bool("spec", "unschedulable") {
		return err
	}
	now.Cordoned = true
	if err := a.remember(ctx, *now); err != nil {
		return err
	}
	say(ctx, "cordoning node %s", a.self.Name)
	return patch(ctx, a.Kube, node.Ref(), sdk.Object{"spec": sdk.Object{"unschedulable": true}})
}

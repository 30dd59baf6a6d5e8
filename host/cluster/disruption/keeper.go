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

	"keelson.dev/keelson/host/progress"
	"keelson.dev/keelson/host/reads"
	"keelson.dev/keelson/host/state"
	"keelson.dev/keelson/sdk"
)

const (
	defaultTimeout = 5 * time.Minute
	// forcedTimeout is a pod's default grace period, and a little.
	forcedTimeout = 35 * time.Second
	// stepTimeout bounds a few calls to an API that may be away.
	stepTimeout = 10 * time.Second
)

// Options is what the keeper needs from the rest of the host.
type Options struct {
	Kube   sdk.Kube
	Facts  sdk.Facts
	State  state.Bucket
	BootID string
	// Clustered says whether the device is meant to have a Kubernetes API.
	Clustered func() bool
	// Guards asks them all, and returns every refusal.
	Guards func(ctx context.Context, disruption sdk.Disruption) error
	// Ready says whether the device is, but for what its release found broken.
	Ready func() bool
	// Stuck, if set, says whether it will stay unready until something changes.
	Stuck func() bool
}

// Keeper implements [sdk.Downtime]. It reports through package progress.
type Keeper struct {
	Options
	// busy is held throughout a drain or its undoing.
	busy    sync.Mutex
	known   atomic.Pointer[intent]
	changes reads.Topics[struct{}]
}

// attempt is one outage in the making.
type attempt struct {
	*Keeper
	sdk.Outage
	self sdk.NodeFacts
	// members is empty if there is no cluster, or force went ahead without it.
	members sdk.Members
}

func (k *Keeper) begin(ctx context.Context, outage sdk.Outage) (*attempt, error) {
	if !slices.Contains([]sdk.Action{sdk.Drain, sdk.Reboot, sdk.Upgrade}, outage.Action) || outage.Timeout < 0 {
		return nil, sdk.Permanent(fmt.Errorf("an outage needs the action drain, reboot or upgrade, and no negative timeout; got %q and %s", outage.Action, outage.Timeout))
	}
	a := &attempt{Keeper: k, Outage: outage}
	if a.Timeout = cmp.Or(outage.Timeout, defaultTimeout); outage.Force {
		a.Timeout = cmp.Or(outage.Timeout, forcedTimeout)
	}
	if !k.Clustered() {
		return a, nil
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	var err error
	if a.self, err = k.Facts.Node(ctx); err == nil {
		a.members, err = k.Facts.Cluster(ctx)
	}
	if err != nil {
		return a, a.unlessForced(ctx, fmt.Errorf("cannot tell how the cluster is: %w", err))
	}
	return a, nil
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
	return a.Guards(ctx, sdk.Disruption{Action: a.Action, ClusterSize: max(1, a.members.Size()), AllowStop: a.AllowStop})
}

// Ask implements [sdk.Downtime].
func (k *Keeper) Ask(ctx context.Context, outage sdk.Outage) error {
	a, err := k.begin(ctx, outage)
	if err != nil || outage.Force {
		return err
	}
	if len(a.members) > 1 {
		l, err := readLock(ctx, k.Kube)
		if err = cmp.Or(err, l.objection(a.self, a.members, a.Outage)); err != nil {
			return err
		}
	}
	return a.askGuards(ctx)
}

// Drain implements [sdk.Downtime].
func (k *Keeper) Drain(ctx context.Context, outage sdk.Outage) error {
	if !k.busy.TryLock() {
		return errors.New("this node is being drained or put back already: wait for that to end")
	}
	defer k.changes.Changed(struct{}{})
	defer k.busy.Unlock()
	a, err := k.begin(ctx, outage)
	if err != nil {
		return err
	}
	if len(a.members) == 0 {
		if a.Action == sdk.Drain {
			return errors.New("there is no Kubernetes API to drain the node through")
		}
		return a.unlessForced(ctx, a.askGuards(ctx))
	}
	before, err := k.intent(ctx)
	if err = a.unlessForced(ctx, err); err != nil {
		return err
	}
	if err = a.run(ctx, before); err == nil || before.Done {
		return err
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), stepTimeout)
	defer cancel()
	if undoing := k.restore(ctx, false); undoing != nil {
		return fmt.Errorf("%w\nthe node goes back in service as soon as it can: %w", err, undoing)
	}
	return err
}

func (a *attempt) run(ctx context.Context, before intent) error {
	goal := intent{Action: a.Action, Reason: a.Reason, BootID: a.BootID, Cordoned: before.Cordoned}
	// A node that is alone and comes back has no use for the lock. It is cordoned
	// all the same, so that pods which a component's Stop ends do not come back.
	goal.Alone = len(a.members) == 1 && a.Action != sdk.Drain
	if before.Done && before.Action == sdk.Drain {
		goal = before // an operator's drain outlasts a reboot
	}
	// An earlier outage stays on record until this one has drained the node, so a refusal leaves it as it was.
	now := goal
	if before.Done {
		now = before
	}
	// What is about to be done is on disk first, so that it can be undone.
	for _, step := range []func() error{
		func() error { return a.remember(ctx, now) },
		func() error { return a.takeLock(ctx, goal) },
		func() error { return a.askGuards(ctx) },
		func() error { return a.cordon(ctx, &now) },
		func() error { return a.evict(ctx) },
		func() error {
			goal.NodeUID, goal.Cordoned, goal.Done = now.NodeUID, now.Cordoned, true
			return a.remember(ctx, goal)
		},
	} {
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

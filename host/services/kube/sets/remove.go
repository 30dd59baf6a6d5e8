package sets

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/host/services/kube/ready"
	"keelson.dev/keelson/host/services/kube/watch"
	"keelson.dev/keelson/sdk"
)

// removalRecheck is how often a removal is checked. It is too brief to be worth watches.
const removalRecheck = time.Second

// Remove deletes as much of a set as it can now. Each call starts from what is in
// the cluster. The inventory goes last, or stays to list what was kept for its data.
func (k *Reconciler) Remove(ctx context.Context, hub *watch.Hub, set Set, deleteData bool) (sdk.Status, error) {
	return k.remove(ctx, hub, set, deleteData, (*removal).run)
}

func (k *Reconciler) remove(ctx context.Context, hub *watch.Hub, set Set, deleteData bool,
	run func(*removal, context.Context) (sdk.Status, error),
) (sdk.Status, error) {
	ctx = reads.With(ctx, nil)
	p, err := k.plan(ctx, hub, set)
	if err != nil {
		return sdk.Status{}, err
	}
	k.deleting.Lock()
	defer k.deleting.Unlock()
	r := &removal{plan: p, deleteData: deleteData, dataCheck: p.newDataCheck(), keptForData: map[identity]entry{}}
	status, err := run(r, ctx)
	if wait, ok := asWait(err); ok {
		return wait.WithRecheck(removalRecheck), nil
	}
	return status, err
}

type removal struct {
	*plan
	deleteData bool
	others     otherSets
	dataCheck  *dataCheck
	// kept has a warning for each object that stays. keptForData lists those that stay for their data.
	kept        []string
	keptForData map[identity]entry
}

func (r *removal) run(ctx context.Context) (_ sdk.Status, err error) {
	for _, it := range r.items {
		r.inventory.put(entryFor(it.ref)) // in case the inventory was lost
	}
	if err := r.grantPods(ctx, nil); err != nil {
		return sdk.Status{}, err
	}
	if err := r.takeOver(ctx); err != nil {
		return sdk.Status{}, err
	}
	found := r.findAll(ctx, r.inventory.sorted())
	if r.others, err = r.readOtherSets(ctx); err != nil {
		return sdk.Status{}, err
	}
	if err := r.removeInSteps(ctx, found); err != nil {
		return sdk.Status{}, err
	}
	for _, e := range r.inventory.sorted() {
		r.forget(r.Name, identify(e.ref()))
	}
	if len(r.keptForData) == 0 {
		err = r.conn.Delete(ctx, InventoryRef(r.Name), api.Deletion{})
	} else {
		// Without a stamp, it tells the other nodes that the component is not installed.
		r.inventory.entries, r.inventory.summary = r.keptForData, Summary{}
		err = r.inventory.save(ctx)
	}
	if err != nil {
		return sdk.Status{}, err
	}
	return sdk.Status{Ready: true, Warnings: r.kept}, nil
}

// removeInSteps returns nil once all that may go is gone.
func (r *removal) removeInSteps(ctx context.Context, found []liveEntry) error {
	slices.SortStableFunc(found, func(a, b liveEntry) int { return cmp.Compare(r.step(a.ref()), r.step(b.ref())) })
	for len(found) > 0 {
		size := 1
		for size < len(found) && r.step(found[size].ref()) == r.step(found[0].ref()) {
			size++
		}
		if err := r.removeAll(ctx, found[:size], len(found)); err != nil {
			return err
		}
		found = found[size:]
	}
	return nil
}

// step orders the removal: the tiers downwards, with room for the exceptions.
func (r *removal) step(ref sdk.Ref) int {
	stepOf := func(t tier) int { return 2 * int(customResources-t) }
	switch kind := kindOf(ref); {
	case kind == definitionKind && r.deleteData:
		// It takes everyone's resources along, whose finalizers need the operator.
		return stepOf(customResources) + 1
	case kind == namespaceKind:
		return stepOf(prerequisites) + 1
	}
	return stepOf(tierOf(ref))
}

// removeAll returns nil once nothing of one step is left to delete.
func (r *removal) removeAll(ctx context.Context, step []liveEntry, toGo int) error {
	var waits []sdk.Status
	for _, s := range step {
		err := r.remove(ctx, s)
		if wait, ok := asWait(err); ok {
			waits = append(waits, wait)
		} else if err != nil {
			return err
		}
	}
	if len(waits) == 0 {
		return nil
	}
	left := toGo - len(step) + len(waits)
	return waitError{waits[0].WithProgress(fmt.Sprintf("%d objects to go; %s", left, waits[0].Token()))}
}

func (r *removal) remove(ctx context.Context, s liveEntry) error {
	if s.err != nil || !managed(s.live) {
		return s.err
	}
	if ready.Deleting(s.live) {
		return waitError{ready.AwaitDeletion(s.live)}
	}
	reason := r.needed(s.live)
	if reason == "" && !r.deleteData {
		var err error
		if reason, err = r.dataIn(ctx, s.live); err != nil {
			return err
		} else if reason != "" {
			e := entryFor(s.ref())
			e.Kept, e.Reason = true, reason
			r.keptForData[identify(s.ref())] = e
		}
	}
	if reason != "" {
		r.kept = append(r.kept, fmt.Sprintf("%s was kept: %s", s.live.Ref(), reason))
		return nil
	}
	how := exactly(s.live)
	how.Foreground = tierOf(s.ref()) == workloads && hasPods(s.live)
	if err := r.delete(ctx, s.live, how); err != nil {
		return err
	}
	remains, err := r.find(ctx, s.live.Ref())
	if remains != nil {
		return waitError{ready.AwaitDeletion(remains)}
	}
	return err
}

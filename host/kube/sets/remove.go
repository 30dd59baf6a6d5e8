package sets

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"keelson.dev/keelson/host/kube/api"
	"keelson.dev/keelson/host/kube/ready"
	"keelson.dev/keelson/host/kube/watch"
	"keelson.dev/keelson/host/reads"
	"keelson.dev/keelson/sdk"
)

// removalRecheck paces a removal, which is too brief to be worth watches.
const removalRecheck = time.Second

// Remove deletes as much of a set as it can now. Each call starts from what the
// cluster holds, and the inventory goes last.
func (k *Keeper) Remove(ctx context.Context, hub *watch.Hub, set Set, deleteData bool) (sdk.Status, error) {
	ctx = reads.With(ctx, nil)
	p, err := k.plan(ctx, hub, set)
	if err != nil {
		return sdk.Status{}, err
	}
	k.deleting.Lock()
	defer k.deleting.Unlock()
	r := removal{plan: p, deleteData: deleteData}
	status, err := r.run(ctx)
	if wait, ok := asWait(err); ok {
		return wait.WithRecheck(removalRecheck), nil
	}
	return status, err
}

type removal struct {
	*plan
	deleteData bool
	others     neighbours
	kept       []string
}

func (r *removal) run(ctx context.Context) (_ sdk.Status, err error) {
	for _, it := range r.items {
		r.inventory.put(entryFor(it.ref)) // in case the record was lost
	}
	if err := r.grantPods(ctx, nil); err != nil {
		return sdk.Status{}, err
	}
	if err := r.takeOver(ctx); err != nil {
		return sdk.Status{}, err
	}
	found := r.findAll(ctx, r.inventory.sorted())
	if r.others, err = r.readNeighbours(ctx); err != nil {
		return sdk.Status{}, err
	}
	slices.SortStableFunc(found, func(a, b sighting) int { return cmp.Compare(r.step(a.ref()), r.step(b.ref())) })
	for len(found) > 0 {
		size := 1
		for size < len(found) && r.step(found[size].ref()) == r.step(found[0].ref()) {
			size++
		}
		if err := r.removeAll(ctx, found[:size], len(found)); err != nil {
			return sdk.Status{}, err
		}
		found = found[size:]
	}
	if err := r.conn.Delete(ctx, inventoryRef(r.Name), api.Deletion{}); err != nil {
		return sdk.Status{}, err
	}
	for _, e := range r.inventory.sorted() {
		r.forget(r.Name, identify(e.ref()))
	}
	return sdk.Status{Ready: true, Warnings: r.kept}, nil
}

// step orders the removal: the tiers downwards, with room for the exceptions.
func (r *removal) step(ref sdk.Ref) int {
	stepOf := func(t tier) int { return 2 * int(customResources-t) }
	switch kind := kindOf(ref); {
	case kind == definitionKind && r.deleteData:
		// It takes everyone's resources along, whose finalizers need the operator.
		return stepOf(customResources) + 1
	case kind == namespaceKind:
		return stepOf(foundations) + 1
	}
	return stepOf(tierOf(ref))
}

// removeAll returns nil once nothing of one step is left to delete.
func (r *removal) removeAll(ctx context.Context, step []sighting, toGo int) error {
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
	return waitError{waits[0].WithProgress(fmt.Sprintf("%d objects to go; %s", toGo-len(step)+len(waits), waits[0].Token()))}
}

func (r *removal) remove(ctx context.Context, s sighting) error {
	if s.err != nil || !managed(s.live) {
		return s.err
	}
	if ready.Deleting(s.live) {
		return waitError{ready.AwaitDeletion(s.live)}
	}
	reason, err := r.reasonToKeep(ctx, s.live)
	if err != nil {
		return err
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

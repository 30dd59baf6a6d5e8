package sets

import (
	"context"
	"errors"
	"slices"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/host/services/kube/ready"
	"keelson.dev/keelson/sdk"
)

// prune deletes what is no longer in the set, and writes the inventory.
func (p *plan) prune(ctx context.Context) error {
	left := p.leftovers()
	if len(left) == 0 {
		return p.inventory.save(ctx)
	}
	p.deleting.Lock()
	defer p.deleting.Unlock()
	if err := p.takeOver(ctx); err != nil {
		return err
	}
	found := p.findAll(ctx, left)
	others, err := p.readOtherSets(ctx)
	if err != nil {
		return err
	}
	// A custom resource's finalizer needs its operator, which may be leaving too.
	operatorLeaves := slices.ContainsFunc(left, func(e entry) bool { return tierOf(e.ref()) == workloads })
	p.assess(ctx, found, others)
	var failures []error
	for _, e := range found {
		if len(failures) > 0 && operatorLeaves && tierOf(e.ref()) != customResources {
			break
		}
		if err := p.pruneEntry(ctx, e, others, operatorLeaves && tierOf(e.ref()) == customResources); err != nil {
			failures = append(failures, err)
		}
	}
	if err := p.inventory.save(ctx); err != nil {
		return err
	}
	if hard := slices.DeleteFunc(slices.Clone(failures), isWait); len(hard) > 0 || len(failures) == 0 {
		return api.Summarise(hard)
	}
	return failures[0]
}

// liveEntry is an entry and its object in the cluster, if any.
type liveEntry struct {
	entry
	live sdk.Object
	err  error
}

// findAll comes before reading the other sets. A set that takes an object over
// in between then changes it, which fails the deletion's precondition.
func (p *plan) findAll(ctx context.Context, entries []entry) []liveEntry {
	found := make([]liveEntry, len(entries))
	for i, e := range entries {
		found[i].entry = e
		found[i].live, found[i].err = findAnyVersion(ctx, p.conn, e.ref())
	}
	return found
}

// assess notes a reason with each object that pruning must keep. It comes before
// any deletion, which could break the chain from an owner to its claims.
func (p *plan) assess(ctx context.Context, found []liveEntry, others otherSets) {
	dataCheck := p.newDataCheck()
	for i := range found {
		s := &found[i]
		_, wanted := others[identify(s.ref())]
		switch {
		case s.err != nil, !managed(s.live), wanted:
		case mayContainData(s.ref()):
			s.Reason = genericKeepReason
		case !ready.Deleting(s.live):
			s.Reason, s.err = dataCheck.dataAtRisk(ctx, s.live)
		}
	}
}

func isWait(err error) bool {
	_, waiting := asWait(err)
	return waiting
}

func (p *plan) pruneEntry(ctx context.Context, e liveEntry, others otherSets, awaitGone bool) error {
	id := identify(e.ref())
	live, err := e.live, e.err
	other, wanted := others[id]
	switch {
	case err != nil:
		return err
	case !managed(live):
	case wanted:
		err = p.handOver(ctx, live, other)
	case e.Reason != "":
		e.Kept = true
		p.inventory.put(e.entry)
		p.log.Info("keeping an object that is no longer part of its component",
			"component", p.Name, "object", e.ref().String(), "reason", e.Reason)
		return nil
	default:
		err = p.discard(ctx, live, awaitGone)
	}
	if err == nil {
		p.inventory.drop(id)
		p.forget(p.Name, id)
	}
	return err
}

func (p *plan) discard(ctx context.Context, live sdk.Object, awaitGone bool) error {
	if !ready.Deleting(live) {
		if err := p.delete(ctx, live, exactly(live)); err != nil {
			return err
		}
	}
	if awaitGone {
		return waitError{ready.AwaitDeletion(live)}
	}
	return nil
}

// delete waits for another look at an object that has changed since it was read.
func (p *plan) delete(ctx context.Context, live sdk.Object, how api.Deletion) error {
	err := p.conn.Delete(ctx, live.Ref(), how)
	switch {
	case errors.Is(err, sdk.ErrConflict):
		return waitError{ready.AwaitDeletion(live)}
	case err == nil:
		p.log.Info("deleted an object", "component", p.Name, "object", live.Ref().String())
	}
	return err
}

// handOver gives up our fields of an object that another manager has applied,
// so that those it does not want go away.
func (p *plan) handOver(ctx context.Context, live sdk.Object, to otherSet) error {
	if to.manager == p.Manager || ownFields(live, to.manager) == nil || ownFields(live, p.Manager) == nil {
		return nil
	}
	ref := live.Ref()
	_, err := p.conn.Apply(ctx, sdk.Object{
		"apiVersion": ref.APIVersion, "kind": ref.Kind,
		"metadata": sdk.Object{"namespace": ref.Namespace, "name": ref.Name, "uid": live.Get("metadata", "uid")},
	}, api.Write{Manager: p.Manager})
	if errors.Is(err, sdk.ErrPermanent) {
		return nil // the object cannot do without them
	}
	return err
}

// exactly deletes an object only as it was read.
func exactly(live sdk.Object) api.Deletion {
	return api.Deletion{DeleteOptions: sdk.DeleteOptions{
		UID: live.String("metadata", "uid"), ResourceVersion: live.String("metadata", "resourceVersion"),
	}}
}

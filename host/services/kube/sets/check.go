package sets

import (
	"context"
	"errors"
	"time"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/host/services/kube/ready"
	"keelson.dev/keelson/host/services/kube/watch"
	"keelson.dev/keelson/sdk"
)

// Check says whether a set is in place and ready. It writes nothing.
func (k *Reconciler) Check(ctx context.Context, hub *watch.Hub, set Set) (sdk.Status, error) {
	p, err := k.plan(ctx, hub, set)
	if err != nil {
		return sdk.Status{}, err
	}
	checker := ready.NewChecker(hub, k.local)
	var statuses []sdk.Status
	granted, unknown := p.checkGrants(ctx)
	for _, it := range p.items {
		status, err := p.checkItem(ctx, checker, it)
		if err != nil && unknown == nil {
			unknown = err
		} else if err == nil && (!status.Ready || len(status.Warnings) > 0) {
			statuses = append(statuses, status)
		}
	}
	if left := p.leftovers(); len(left) > 0 && unknown == nil {
		statuses = append(statuses,
			sdk.Drifted("%s is no longer part of the component, and has not been pruned yet", left[0].ref()))
	}
	if granted.Drifted {
		statuses = append(statuses, granted)
	}
	statuses = append(statuses, p.checkKept(ctx))
	// Known drift is reported before an unknown state: the deleted Deployment may be the
	// very reason why its API does not answer.
	all := sdk.All(statuses...)
	if unknown != nil && !all.Drifted {
		return sdk.Status{}, unknown
	}
	return all, nil
}

func (p *plan) checkItem(ctx context.Context, checker *ready.Checker, it *item) (sdk.Status, error) {
	switch {
	case errors.Is(it.unresolved, api.ErrUnknownKind):
		return sdk.Drifted("%s is missing: %v", it.ref, it.unresolved), nil
	case it.unresolved != nil:
		return sdk.Status{}, it.unresolved
	}
	version, err := p.hub.NoteLabelled(ctx, it.resource, managedLabel, it.ref)
	if err != nil {
		return sdk.Status{}, err
	}
	e := p.inventory.get(it.id())
	if version != "" && version == p.recall(p.Name, it).readyVersion && e.Fields != "" && !e.Kept {
		return sdk.Ready(), nil
	}
	live, err := p.find(ctx, it.ref)
	if err == nil && live != nil && !managed(live) {
		live, err = orNil(p.hub.Get(ctx, it.ref)) // beyond the shared watch
	}
	if err != nil {
		return sdk.Status{}, err
	}
	switch p.stateOf(it, live) {
	case unapplied:
		return sdk.Drifted("%s has not been applied as it is defined now", it.ref), nil
	case deleted:
		return sdk.Drifted("%s was deleted", it.ref), nil
	case expired:
		return sdk.Ready(), nil
	case deleting:
		return ready.AwaitDeletion(live), nil
	case interrupted:
		return sdk.Drifted("%s %s", it.ref, ready.Interruption(live)), nil
	case modified:
		return p.checkModified(ctx, checker, it, live)
	default:
		return p.checkIntact(ctx, checker, it, live)
	}
}

func (p *plan) checkModified(
	ctx context.Context, checker *ready.Checker, it *item, live sdk.Object,
) (sdk.Status, error) {
	change := p.describeChange(ctx, it, live)
	delay := p.recall(p.Name, it).revertDelay(time.Now())
	if delay <= 0 {
		return sdk.Drifted("%s %s", it.ref, change), nil
	}
	status, err := readiness(ctx, checker, it, live)
	return sdk.All(status, sdk.Ready().WithRecheck(delay)).WithWarning(
		"%s %s; that keeps happening, so it is left alone for now: "+
			"stop whatever changes it, or remove the field from the manifest", it.ref, change), err
}

func (p *plan) checkIntact(ctx context.Context, checker *ready.Checker, it *item, live sdk.Object) (sdk.Status, error) {
	status, err := readiness(ctx, checker, it, live)
	if err != nil {
		return status, err
	}
	p.remember(p.Name, it, func(n *note) {
		n.applied = true
		n.incomplete = it.expires() && incomplete(live) && !it.annotated(sdk.SkipReadiness)
		if status.Ready && (ready.SelfContained(it.ref) || it.annotated(sdk.SkipReadiness)) {
			n.readyVersion = live.String("metadata", "resourceVersion")
		}
	})
	return status, nil
}

func readiness(ctx context.Context, checker *ready.Checker, it *item, live sdk.Object) (sdk.Status, error) {
	if it.annotated(sdk.SkipReadiness) {
		return sdk.Ready(), nil
	}
	return checker.Object(ctx, live)
}

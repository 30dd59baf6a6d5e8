package sets

import (
	"context"
	"errors"
	"fmt"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/sdk"
)

// restart deletes a bare Pod, which no controller would replace. The next round finds it missing.
func (p *plan) restart(ctx context.Context, it *item, live sdk.Object) error {
	if err := p.delete(ctx, live, exactly(live)); err != nil {
		return err
	}
	return waitError{sdk.Waiting("%s to be recreated", it.ref)}
}

// recreate deletes an object whose immutable field has to change. The next
// round, or the next boot, finds it missing.
func (p *plan) recreate(ctx context.Context, it *item, live sdk.Object, refusal error) error {
	if err := p.mayRecreate(ctx, it, live, refusal); err != nil {
		return err
	}
	if err := p.conn.Delete(ctx, it.ref, exactly(live)); err != nil && !errors.Is(err, sdk.ErrConflict) {
		return err
	}
	p.log.Info("recreating an object to change an immutable field", "component", p.Name, "object", it.ref.String())
	return waitError{sdk.Waiting("%s to be recreated, as an immutable field has changed", it.ref)}
}

func (p *plan) mayRecreate(ctx context.Context, it *item, live sdk.Object, refusal error) error {
	lossless := recreatable(it.ref) || onlyOurData(live, p.Manager) || changesUnboundClaim(live, it.object)
	if !managed(live) || !lossless {
		return sdk.Permanent(fmt.Errorf(
			"%s; recreating it could lose data, so undo the change, or delete the object yourself", refusal.Error()))
	}
	switch reason, err := p.newDataCheck().ownsVolume(ctx, live); {
	case err != nil:
		return err
	case reason != "":
		return sdk.Permanent(fmt.Errorf("%s; %s, so undo the change, or delete the object yourself",
			refusal.Error(), reason))
	}
	// The API validates before it finds that the name is taken.
	_, err := p.conn.Create(ctx, it.object, api.Write{Manager: p.Manager, DryRun: true})
	if err != nil && !errors.Is(err, sdk.ErrConflict) {
		return fmt.Errorf("%s has a changed immutable field, and cannot be recreated: %w", it.ref, err)
	}
	return nil
}

// onlyOurData reports whether a ConfigMap or a Secret contains no key but ours.
func onlyOurData(live sdk.Object, manager string) bool {
	kind := kindOf(live.Ref())
	return (kind == configMapKind || kind == secretKind) && onlyOurKeys(live, manager)
}

// changesUnboundClaim reports whether a claim that never got a volume is to have another
// storage class, as after a misspelt one. It contains no data yet.
func changesUnboundClaim(live, wanted sdk.Object) bool {
	unbound := live.String("status", "phase") == "Pending" && live.String("spec", "volumeName") == ""
	return kindOf(live.Ref()) == claimKind && unbound &&
		live.String("spec", "storageClassName") != wanted.String("spec", "storageClassName")
}

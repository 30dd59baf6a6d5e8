package sets

import (
	"context"
	"errors"
	"strings"
	"time"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/host/services/kube/ready"
	"keelson.dev/keelson/sdk"
)

// applyItem brings one object in line, unless it is so already.
func (p *plan) applyItem(ctx context.Context, gate *gate, it *item) error {
	if err := gate.served(ctx, it); err != nil {
		return err
	}
	if err := p.inventory.register(ctx, it.ref); err != nil {
		return err
	}
	live, err := p.find(ctx, it.ref)
	if err != nil {
		return err
	}
	state := p.stateOf(it, live)
	switch {
	case state == intact:
		return p.rememberIntact(ctx, gate.checker, it, live)
	case state == expired:
		return nil
	case state == deleting:
		return waitError{ready.AwaitDeletion(live)}
	case state == modified && p.recall(p.Name, it).revertDelay(time.Now()) > 0:
		return nil
	case state == interrupted, needsRestart(it, live):
		return p.restart(ctx, it, live)
	}
	if err := gate.admits(ctx, it, live); err != nil {
		return err
	}
	result, err := p.write(ctx, it, live)
	if err != nil {
		return p.refused(ctx, it, live, err)
	}
	p.noteApplied(it, result, state)
	return p.rememberIntact(ctx, gate.checker, it, result)
}

// rememberIntact saves the next check from reading the object again. It checks only
// what needs no further read, and so leaves the shared checker untouched.
func (p *plan) rememberIntact(ctx context.Context, checker *ready.Checker, it *item, live sdk.Object) (err error) {
	if ready.SelfContained(it.ref) {
		_, err = p.checkIntact(ctx, checker, it, live)
	}
	return err
}

func (p *plan) write(ctx context.Context, it *item, live sdk.Object) (sdk.Object, error) {
	how := api.Write{Manager: p.Manager}
	switch {
	case !it.annotated(sdk.CreateOnly):
		return p.conn.Apply(ctx, it.object, how)
	case live != nil:
		return live, nil
	}
	created, err := p.conn.Create(ctx, it.object, how)
	if errors.Is(err, sdk.ErrConflict) {
		return p.conn.Get(ctx, it.ref)
	}
	return created, err
}

func (p *plan) noteApplied(it *item, result sdk.Object, was objectState) {
	e := entryFor(it.ref)
	e.Fields = fieldsDigest(result, p.Manager)
	if !api.IsSecret(it.ref) {
		e.Digest = it.digest
	}
	p.inventory.put(e)
	p.remember(p.Name, it, func(n *note) {
		n.incomplete, n.applied = false, true
		if was == modified {
			n.countRevert(time.Now())
		}
	})
	if was == modified || was == deleted {
		p.log.Info("restored an object", "component", p.Name, "object", it.ref.String())
	}
}

// refused turns the API's refusal into a wait, where there is a way forward.
func (p *plan) refused(ctx context.Context, it *item, live sdk.Object, err error) error {
	switch text := err.Error(); {
	case errors.Is(err, api.ErrImmutable) && live != nil:
		return p.recreate(ctx, it, live, err)
	case errors.Is(err, api.ErrUnknownKind):
		it.unresolved = err
		return waitError{ready.AwaitKind(it.ref)}
	case strings.Contains(text, "error looking up service account"):
		// The controller manager makes "default" a moment after its namespace.
		return waitError{sdk.Waiting("the service account of %s to exist", it.ref)}
	case p.grants.lagging(it.ref.Namespace, err):
		return waitError{sdk.Waiting("Pod Security to admit %s", it.ref)}
	case strings.Contains(text, "because it is being terminated"):
		return waitError{sdk.Waiting("Namespace %s to be deleted, so that %s can be recreated", it.ref.Namespace, it.ref)}
	case errors.Is(err, sdk.ErrNotFound) && p.wants(identity{kind: "Namespace", name: it.ref.Namespace}):
		return waitError{sdk.Waiting("Namespace %s to exist, for %s", it.ref.Namespace, it.ref)}
	}
	return err
}

func (p *plan) wants(id identity) bool {
	e := p.inventory.get(id)
	return e.Name != "" && !e.Kept
}

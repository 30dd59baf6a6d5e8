package sets

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/host/services/kube/ready"
	"keelson.dev/keelson/sdk"
)

// gate blocks an object until what it needs from its own set works. It
// serves one round, and asks each question once.
type gate struct {
	*plan
	webhooks []webhook

	asking   sync.Mutex
	checker  *ready.Checker
	kinds    map[[2]string]resolution
	backends map[*item]error
}

type resolution struct {
	resource api.Resource
	err      error
}

func newGate(p *plan) *gate {
	return &gate{
		plan: p, webhooks: p.webhooks(), checker: ready.NewChecker(p.hub, p.local),
		kinds: map[[2]string]resolution{}, backends: map[*item]error{},
	}
}

// served returns once the item is resolved, or says why it is not.
func (g *gate) served(ctx context.Context, it *item) error {
	if it.unresolved == nil {
		return nil
	}
	g.asking.Lock()
	defer g.asking.Unlock()
	kind := [2]string{it.ref.APIVersion, it.ref.Kind}
	answer, asked := g.kinds[kind]
	if !asked {
		answer.resource, answer.err = g.conn.Resolve(ctx, it.ref.APIVersion, it.ref.Kind)
		g.kinds[kind] = answer
	}
	if answer.err != nil {
		return g.unserved(it, answer.err)
	}
	g.place(it, answer.resource, nil)
	return nil
}

// unserved waits if the set may yet bring the kind: by a CRD, an APIService,
// or an operator that registers its own.
func (g *gate) unserved(it *item, err error) error {
	if definition := g.definitions[kindOf(it.ref)]; definition != nil && errors.Is(err, api.ErrUnknownKind) {
		if !slices.ContainsFunc(definition.object.Objects("spec", "versions"), func(version sdk.Object) bool {
			return version.Bool("served") && api.Group(it.ref.APIVersion)+"/"+version.String("name") == it.ref.APIVersion
		}) {
			return sdk.Permanent(fmt.Errorf("apply %s: %s does not serve %s", it.ref, definition.ref, it.ref.APIVersion))
		}
		return waitError{sdk.Waiting("%s to be established", definition.ref)}
	}
	for _, other := range g.Objects {
		aggregated := kindOf(other.Ref()) == apiServiceKind && other.String("spec", "group") == api.Group(it.ref.APIVersion)
		operated := tierOf(other.Ref()) == workloads && tierOf(it.ref) == customResources &&
			errors.Is(err, api.ErrUnknownKind)
		if (aggregated || operated) && g.conn.Context().Err() == nil {
			return waitError{ready.AwaitKind(it.ref)}
		}
	}
	return fmt.Errorf("apply %s: %w", it.ref, err)
}

// admits waits for the backends of the webhooks that will see a custom resource.
// Those that fail open would otherwise let it pass unseen.
func (g *gate) admits(ctx context.Context, it *item, live sdk.Object) error {
	for _, hook := range g.webhooks {
		var err error
		switch {
		case tierOf(it.ref) == customResources && !hook.late() &&
			hook.intercepts(it.resource.Group, it.resource.Resource):
			err = g.await(ctx, hook)
		case hook.owner == it && live == nil:
			if hook.blocksPods() {
				err = g.awaitPods(ctx, hook)
			}
			if err == nil && hook.late() {
				err = g.awaitResources(hook)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (g *gate) await(ctx context.Context, hook webhook) error {
	g.asking.Lock()
	defer g.asking.Unlock()
	for _, backend := range hook.backends {
		err, asked := g.backends[backend]
		if !asked {
			var status sdk.Status
			if status, err = g.checker.Condition(ctx, sdk.Condition{Object: backend.ref}); err == nil && !status.Ready {
				err = waitError{sdk.Waiting("%s; it serves webhook %s", status.Message, hook.String("name")).
					WithProgress(status.Token())}
			}
			g.backends[backend] = err
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// awaitPods keeps a new webhook from refusing its own backend's pods. It does
// not wait for them to be ready: many are not until they find their webhook.
func (g *gate) awaitPods(ctx context.Context, hook webhook) error {
	for _, backend := range hook.backends {
		live, err := g.find(ctx, backend.ref)
		if err != nil {
			return err
		}
		if !hasPods(live) {
			return waitError{sdk.Waiting("%s to get a pod, before creating webhook %s, which could reject it",
				backend.ref, hook.String("name"))}
		}
	}
	return nil
}

// awaitResources keeps a new webhook that cannot answer yet from refusing its set's own resources.
func (g *gate) awaitResources(hook webhook) error {
	for _, it := range g.items {
		if tierOf(it.ref) == customResources && hook.watchesGroup(api.Group(it.ref.APIVersion)) &&
			g.inventory.get(it.id()).Fields == "" {
			return waitError{sdk.Waiting("%s to be applied, before creating webhook %s, which could reject it",
				it.ref, hook.String("name"))}
		}
	}
	return nil
}

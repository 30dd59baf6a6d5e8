package sets

import (
	"context"
	"errors"

	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/host/services/kube/watch"
	"keelson.dev/keelson/sdk"
)

// Change is what applying a set would do to one object.
type Change struct {
	Object sdk.Ref `json:"object"`
	Action Action  `json:"action"`
	// Fields are those of an Update, sorted by path.
	Fields []FieldChange `json:"fields,omitempty"`
	// Reason explains a Recreate or a Refuse.
	Reason string `json:"reason,omitempty"`
}

// Action is a kind of [Change].
type Action string

// The actions.
const (
	Create   Action = "create"
	Update   Action = "update"
	Recreate Action = "recreate"
	Prune    Action = "prune"
	// Refuse means that applying the object would fail.
	Refuse Action = "refuse"
)

// Diff says what Apply would change, by dry runs on the server.
func (k *Reconciler) Diff(ctx context.Context, hub *watch.Hub, set Set) ([]Change, error) {
	ctx = reads.With(ctx, nil)
	p, err := k.plan(ctx, hub, set)
	if err != nil {
		return nil, err
	}
	var changes []Change
	for _, it := range p.items {
		change, err := p.diffItem(ctx, it)
		if errors.Is(err, sdk.ErrPermanent) {
			change = Change{Action: Refuse, Reason: err.Error()}
		} else if err != nil {
			return nil, err
		}
		if change.Object = it.ref; change.Action != "" {
			changes = append(changes, change)
		}
	}
	pruned, err := p.diffLeftovers(ctx)
	return append(changes, pruned...), err
}

func (p *plan) diffItem(ctx context.Context, it *item) (Change, error) {
	live, err := p.find(ctx, it.ref)
	if err != nil {
		return Change{}, err
	}
	state := p.stateOf(it, live)
	if state == interrupted || needsRestart(it, live) {
		return Change{Action: Recreate, Reason: "the pod has to be restarted"}, nil
	}
	if state == intact || state == expired || (live != nil && it.annotated(sdk.CreateOnly)) {
		return Change{}, nil
	}
	result, err := p.conn.Apply(ctx, it.object, api.Write{Manager: p.Manager, DryRun: true})
	switch {
	case live == nil && (err == nil || errors.Is(err, sdk.ErrNotFound)): // its namespace or kind is still to come
		return Change{Action: Create}, nil
	case errors.Is(err, api.ErrImmutable):
		return Change{Action: Recreate, Reason: err.Error()}, p.mayRecreate(ctx, it, live, err)
	case err != nil:
		return Change{}, err
	}
	if fields := compare(live, result); len(fields) > 0 {
		return Change{Action: Update, Fields: fields}, nil
	}
	return Change{}, nil
}

func (p *plan) diffLeftovers(ctx context.Context) ([]Change, error) {
	left := p.findAll(ctx, p.leftovers())
	if len(left) == 0 {
		return nil, nil
	}
	others, err := p.readOtherSets(ctx)
	if err != nil {
		return nil, err
	}
	p.assess(ctx, left, others)
	var changes []Change
	for _, s := range left {
		if s.err != nil {
			return nil, s.err
		}
		if _, wanted := others[identify(s.ref())]; managed(s.live) && !wanted && s.Reason == "" {
			changes = append(changes, Change{Object: s.ref(), Action: Prune})
		}
	}
	return changes, nil
}

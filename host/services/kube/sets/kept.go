package sets

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/host/services/kube/watch"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

// Kept is an object that no set has any more, and that stays because data could go with it.
type Kept struct {
	Object sdk.Ref `json:"object"`
	Reason string  `json:"reason"`
}

// Remains is what is left of a set in the cluster.
type Remains struct {
	Set, Manager string
	// Applied counts the objects that the set still has.
	Applied int
	Kept    []Kept
}

// Remains lists every set that the cluster has an inventory of, by name.
func (k *Reconciler) Remains(ctx context.Context, hub *watch.Hub, gone func(string) bool) ([]Remains, error) {
	ctx = reads.With(ctx, nil)
	inventories, err := (&plan{conn: hub.Conn()}).otherInventories(ctx)
	if err != nil {
		return nil, err
	}
	var all []Remains
	for _, v := range inventories {
		p := &plan{Reconciler: k, Set: v.set, hub: hub, conn: hub.Conn(), inventory: v}
		p.Gone = gone
		kept, err := p.stillKept(ctx)
		if err != nil {
			return nil, err
		}
		all = append(all, Remains{Set: p.Name, Manager: p.Manager, Applied: len(v.entries) - len(v.kept()), Kept: kept})
	}
	return all, nil
}

// DeleteKept deletes as much as it can now of what a set has kept. It does not
// write the inventory of a set that is in use, and so may overlap an Apply.
func (k *Reconciler) DeleteKept(ctx context.Context, hub *watch.Hub, set Set) (sdk.Status, error) {
	return k.remove(ctx, hub, set, true, (*removal).deleteKept)
}

func (r *removal) deleteKept(ctx context.Context) (_ sdk.Status, err error) {
	found := r.findAll(ctx, r.inventory.kept())
	// Read again after the objects, like the other sets: the set may have taken one back.
	if r.inventory, err = readInventory(ctx, r.hub, r.Set); err != nil {
		return sdk.Status{}, err
	}
	if r.others, err = r.readOtherSets(ctx); err != nil {
		return sdk.Status{}, err
	}
	unused := r.inventory.stored != nil && r.inventory.summary.Config == ""
	for id, e := range r.inventory.entries {
		if !e.Kept {
			r.others[id], unused = otherSet{name: r.Name, manager: r.Manager}, false
		}
	}
	if err := r.removeInSteps(ctx, found); err != nil {
		return sdk.Status{}, err
	}
	if unused && len(r.kept) == 0 {
		err = r.conn.Delete(ctx, InventoryRef(r.Name), exactly(r.inventory.stored))
	}
	return sdk.Status{Ready: true, Warnings: r.kept}, err
}

// kept returns the entries that have left the set, in the order of deletion.
func (v *inventory) kept() []entry {
	return slices.DeleteFunc(v.sorted(), func(e entry) bool { return !e.Kept })
}

// stillKept passes over what has since been deleted, has lost the label or has gone to another set.
func (p *plan) stillKept(ctx context.Context) ([]Kept, error) {
	var kept []Kept
	for _, e := range p.inventory.kept() {
		live, err := orNil(p.followEntry(ctx, e))
		if err != nil {
			return nil, err
		}
		if managed(live) {
			kept = append(kept, Kept{Object: e.ref(), Reason: cmp.Or(e.Reason, genericKeepReason)})
		}
	}
	if len(kept) == 0 {
		return nil, nil
	}
	others, err := p.readOtherSets(ctx)
	return slices.DeleteFunc(kept, func(k Kept) bool { return others[identify(k.Object)].name != "" }), err
}

// followEntry reads an entry's object, and wakes the caller when that changes.
func (p *plan) followEntry(ctx context.Context, e entry) (sdk.Object, error) {
	resource, err := p.conn.ResolveAnyVersion(ctx, e.APIVersion, e.Kind)
	if err != nil {
		return nil, err
	}
	ref := resource.Ref(e.Namespace, e.Name)
	if _, err := p.hub.NoteLabelled(ctx, resource, managedLabel, ref); err != nil {
		return nil, err
	}
	return p.conn.Get(ctx, ref)
}

// checkKept is always ready: what is no longer in the set must not block it, even if it cannot be read.
func (p *plan) checkKept(ctx context.Context) sdk.Status {
	hint := fmt.Sprintf(`see "keelson prune %s"`, p.Name)
	kept, err := p.stillKept(ctx)
	if err != nil {
		return sdk.Ready().WithWarning("objects that were removed from its manifests are kept in the cluster; %s", hint)
	}
	if len(kept) == 0 {
		return sdk.Ready()
	}
	var refs []sdk.Ref
	for _, k := range kept {
		refs = append(refs, k.Object)
	}
	return sdk.Ready().WithWarning("removed from its manifests, but not deleted because data could be lost: %s; %s",
		kubeobject.Enumerate(refs), hint)
}

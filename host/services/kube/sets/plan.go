package sets

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/host/services/kube/watch"
	"keelson.dev/keelson/sdk"
)

// plan is one call's view of a set: what is desired, and what was applied.
type plan struct {
	*Reconciler
	Set
	hub  *watch.Hub
	conn *api.Conn
	// items are in the order of application.
	items []*item
	// definitions are the set's CRDs, by the "group/Kind" that they define.
	definitions map[string]*item
	inventory   *inventory
	grants      grants
}

func (k *Reconciler) plan(ctx context.Context, hub *watch.Hub, set Set) (*plan, error) {
	p := &plan{Reconciler: k, Set: set, hub: hub, conn: hub.Conn(), definitions: map[string]*item{}}
	if err := p.prepare(); err != nil {
		return nil, err
	}
	var err error
	if p.inventory, err = readInventory(ctx, hub, set); err != nil {
		return nil, err
	}
	p.resolve(ctx)
	if err := p.dropDuplicates(); err != nil {
		return nil, err
	}
	slices.SortStableFunc(p.items, func(a, b *item) int {
		return cmp.Or(cmp.Compare(tierOf(a.ref), tierOf(b.ref)), compareRefs(a.ref, b.ref))
	})
	return p, nil
}

func compareRefs(a, b sdk.Ref) int {
	return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name),
		cmp.Compare(a.APIVersion, b.APIVersion))
}

func (p *plan) prepare() error {
	if faults := validation.IsDNS1123Subdomain(InventoryRef(p.Name).Name); len(faults) > 0 {
		return sdk.Permanent(fmt.Errorf("%q cannot name a set of objects: %s", p.Name, strings.Join(faults, "; ")))
	}
	if p.Manager == "" {
		return sdk.Permanent(fmt.Errorf("the set %s has no field manager", p.Name))
	}
	for _, object := range p.Objects {
		it, err := newItem(object)
		if err != nil {
			return err
		}
		p.items = append(p.items, it)
		if kindOf(it.ref) == definitionKind {
			p.definitions[definedKind(it.object)] = it
		}
	}
	return nil
}

func definedKind(crd sdk.Object) string {
	return crd.String("spec", "group") + "/" + crd.String("spec", "names", "kind")
}

// resolve places the items, asking about each kind once.
func (p *plan) resolve(ctx context.Context) {
	first := map[[2]string]*item{}
	for _, it := range p.items {
		kind := [2]string{it.ref.APIVersion, it.ref.Kind}
		if like, asked := first[kind]; asked {
			p.place(it, like.resource, like.unresolved)
			continue
		}
		first[kind] = it
		resource, err := p.hub.Resolve(ctx, it.ref.APIVersion, it.ref.Kind)
		p.place(it, resource, err)
	}
}

// place settles an item's namespace, if the API or the set's own CRD tells
// whether its kind has one.
func (p *plan) place(it *item, resource api.Resource, unresolved error) {
	it.resource, it.unresolved = resource, unresolved
	if unresolved != nil {
		definition := p.definitions[kindOf(it.ref)]
		if definition == nil {
			return
		}
		resource.Namespaced = definition.object.String("spec", "scope") == "Namespaced"
	}
	it.ref.Namespace, it.placed = resource.Ref(it.ref.Namespace, it.ref.Name).Namespace, true
}

// dropDuplicates allows an object to appear twice only with the same content.
func (p *plan) dropDuplicates() error {
	digests := map[identity]string{}
	var distinct []*item
	for _, it := range p.items {
		switch digest, seen := digests[it.id()]; {
		case !seen:
			digests[it.id()] = it.digest
			distinct = append(distinct, it)
		case digest != it.digest:
			return sdk.Permanent(fmt.Errorf("%s is defined twice, differently: remove one", it.ref))
		}
	}
	p.items = distinct
	return nil
}

// leftovers returns what the inventory lists but the set has no more, in the
// order of deletion. It is right only once every item is placed.
func (p *plan) leftovers() []entry {
	desired := map[identity]bool{}
	for _, it := range p.items {
		desired[it.id()] = true
	}
	return slices.DeleteFunc(p.inventory.sorted(), func(e entry) bool { return desired[identify(e.ref())] || e.Kept })
}

// find reads an object, which is nil if it is not there.
func (p *plan) find(ctx context.Context, ref sdk.Ref) (sdk.Object, error) {
	return orNil(p.conn.Get(ctx, ref))
}

// findAnyVersion is like find, for an object whose API version may be gone by now.
func findAnyVersion(ctx context.Context, conn *api.Conn, ref sdk.Ref) (sdk.Object, error) {
	resource, err := conn.ResolveAnyVersion(ctx, ref.APIVersion, ref.Kind)
	if err != nil {
		return nil, sdk.IgnoreNotFound(err)
	}
	return orNil(conn.Get(ctx, resource.Ref(ref.Namespace, ref.Name)))
}

// orNil turns "not found" into a nil object.
func orNil(object sdk.Object, err error) (sdk.Object, error) { return object, sdk.IgnoreNotFound(err) }

func managed(live sdk.Object) bool { return live.Get("metadata", "labels", managedLabel) != nil }

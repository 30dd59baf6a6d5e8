package sets

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/host/services/kube/watch"
	"keelson.dev/keelson/sdk"
)

const (
	inventoryNamespace = "kube-system"
	// inventoryLabel marks an inventory. Its set and manager are in its data.
	inventoryLabel = "keelson.dev/inventory"
)

// entry is an object that a set has applied, or is about to. It contains nothing
// that derives from a Secret's values.
type entry struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
	// Fields is a digest of which fields were ours right after the last apply.
	// It is empty until the first has succeeded.
	Fields string `json:"fields,omitempty"`
	// Digest is of the content that was applied, for all kinds but Secrets.
	Digest string `json:"digest,omitempty"`
	// Kept marks what is no longer in the set but is never pruned.
	Kept bool `json:"kept,omitempty"`
	// Reason says why it was kept. An older release drops it.
	Reason string `json:"reason,omitempty"`
}

func entryFor(ref sdk.Ref) entry {
	return entry{APIVersion: ref.APIVersion, Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name}
}

func (e entry) ref() sdk.Ref {
	return sdk.Ref{APIVersion: e.APIVersion, Kind: e.Kind, Namespace: e.Namespace, Name: e.Name}
}

// inventory is the ConfigMap that lists a set's objects in the cluster.
type inventory struct {
	conn *api.Conn
	set  Set

	mu      sync.Mutex
	entries map[identity]entry
	// stored is the ConfigMap as last read or written, or nil.
	stored sdk.Object
	// listed is what stored lists.
	listed map[identity]entry
	// summary is what the next write says of the set as a whole.
	summary Summary
}

// InventoryRef names the ConfigMap that is a set's inventory.
func InventoryRef(set string) sdk.Ref {
	return sdk.Ref{APIVersion: "v1", Kind: "ConfigMap", Namespace: inventoryNamespace, Name: "keelson-set-" + set}
}

func readInventory(ctx context.Context, hub *watch.Hub, set Set) (*inventory, error) {
	ref := InventoryRef(set.Name)
	resource, err := hub.Resolve(ctx, ref.APIVersion, ref.Kind)
	if err != nil {
		return nil, err
	}
	if _, err := hub.NoteLabelled(ctx, resource, managedLabel, ref); err != nil {
		return nil, err
	}
	stored, err := orNil(hub.Conn().Get(ctx, ref))
	if err != nil {
		return nil, err
	}
	return newInventory(hub.Conn(), set, stored), nil
}

func newInventory(conn *api.Conn, set Set, stored sdk.Object) *inventory {
	entries := decodeEntries(stored)
	return &inventory{
		conn: conn, set: set, stored: stored, entries: entries, listed: maps.Clone(entries),
		summary: decodeSummary(stored),
	}
}

// decodeEntries takes a damaged inventory for an empty one: that prunes nothing,
// and the next apply writes it afresh.
func decodeEntries(stored sdk.Object) map[identity]entry {
	entries := map[identity]entry{}
	var list []entry
	if json.Unmarshal([]byte(stored.String("data", "objects")), &list) != nil {
		return entries
	}
	for _, e := range list {
		entries[identify(e.ref())] = e
	}
	return entries
}

func (v *inventory) get(id identity) entry {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.entries[id]
}

func (v *inventory) put(e entry) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.entries[identify(e.ref())] = e
}

func (v *inventory) drop(id identity) {
	v.mu.Lock()
	defer v.mu.Unlock()
	delete(v.entries, id)
}

// sorted returns the entries in the order of deletion.
func (v *inventory) sorted() []entry {
	return slices.SortedFunc(maps.Values(v.entries), func(a, b entry) int {
		return cmp.Or(cmp.Compare(tierOf(b.ref()), tierOf(a.ref())), compareRefs(a.ref(), b.ref()))
	})
}

// register returns once the stored inventory lists the objects. Only then may
// they be applied: a kill afterwards leaves nothing that cannot be found.
func (v *inventory) register(ctx context.Context, refs ...sdk.Ref) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	changed := v.restamped()
	for _, ref := range refs {
		id := identify(ref)
		if e, known := v.entries[id]; !known || e.Kept {
			v.entries[id] = entryFor(ref)
		}
		if e, listed := v.listed[id]; !listed || e.Kept {
			changed = true
		}
	}
	if !changed {
		return nil
	}
	return v.write(ctx)
}

// save writes the inventory if it has changed.
func (v *inventory) save(ctx context.Context) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	if maps.Equal(v.entries, v.listed) && !v.restamped() && (v.stored == nil || v.findable()) {
		return nil
	}
	return v.write(ctx)
}

// findable reports whether watches and other sets will see the inventory as ours.
func (v *inventory) findable() bool {
	return managed(v.stored) && v.stored.Get("metadata", "labels", inventoryLabel) != nil &&
		v.stored.String("data", "manager") == v.set.Manager
}

func (v *inventory) write(ctx context.Context) error {
	objects, err := json.Marshal(v.sorted())
	if err != nil {
		return err
	}
	ref := InventoryRef(v.set.Name)
	configMap := sdk.Object{
		"apiVersion": ref.APIVersion, "kind": ref.Kind,
		"metadata": sdk.Object{
			"namespace": ref.Namespace, "name": ref.Name, "labels": sdk.Object{managedLabel: "true", inventoryLabel: "true"},
		},
		"data": sdk.Object{"set": v.set.Name, "manager": v.set.Manager, "objects": string(objects)},
	}
	v.summary.encode(configMap)
	if v.stored == nil {
		configMap, err = v.conn.Create(ctx, configMap, api.Write{Manager: v.set.Manager})
	} else {
		configMap.Set(v.stored.Get("metadata", "resourceVersion"), "metadata", "resourceVersion")
		configMap, err = v.conn.Update(ctx, configMap, v.set.Manager)
	}
	if err != nil {
		return fmt.Errorf("write the inventory of component %s: %w", v.set.Name, err)
	}
	v.stored, v.listed = configMap, maps.Clone(v.entries)
	return nil
}

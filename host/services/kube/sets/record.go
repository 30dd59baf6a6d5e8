package sets

import (
	"context"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/host/services/kube/ready"
	"keelson.dev/keelson/host/services/kube/watch"
	"keelson.dev/keelson/sdk"
)

// Stamp says which definition of a component a set is. Its fields are opaque here.
type Stamp struct {
	Version string `json:"version,omitempty"`
	Config  string `json:"config"`
	Images  string `json:"images,omitempty"`
}

// Record is what the cluster says of a set. Its Config is empty if there is none.
type Record struct {
	Stamp
	// Unfinished means that an apply under this stamp has begun and not ended.
	Unfinished bool
	// Manager is the set's field manager.
	Manager string

	set     string
	entries []entry
}

// RecordRef names the object that holds a set's record.
func RecordRef(set string) sdk.Ref { return inventoryRef(set) }

func decodeRecord(stored sdk.Object) Record {
	data := stored.Object("data")
	return Record{
		Stamp:      Stamp{Version: data.String("version"), Config: data.String("config"), Images: data.String("images")},
		Unfinished: data.String("unfinished") == "true",
	}
}

func (r Record) encode(into sdk.Object) {
	for key, value := range map[string]string{"version": r.Version, "config": r.Config, "images": r.Images} {
		if value != "" {
			into.Set(value, "data", key)
		}
	}
	if r.Unfinished {
		into.Set("true", "data", "unfinished")
	}
}

func (v *inventory) restamp(stamp Stamp) {
	if stamp != v.record.Stamp {
		v.record = Record{Stamp: stamp, Unfinished: true}
	}
}

func (v *inventory) restamped() bool {
	stored := decodeRecord(v.stored)
	return stored.Stamp != v.record.Stamp || stored.Unfinished != v.record.Unfinished
}

// ReadRecord reads a set's record. By name, that takes a watch of its own, but
// no right to list ConfigMaps.
func ReadRecord(ctx context.Context, hub *watch.Hub, set string, byName bool) (Record, error) {
	v := &inventory{}
	var err error
	if byName {
		v.stored, err = orNil(hub.Get(ctx, inventoryRef(set)))
		v.entries = decodeEntries(v.stored)
	} else {
		v, err = readInventory(ctx, hub, Set{Name: set})
	}
	if err != nil {
		return Record{}, err
	}
	record := decodeRecord(v.stored)
	record.Manager, record.set, record.entries = v.stored.String("data", "manager"), set, v.sorted()
	return record, nil
}

// WriteStamp records a set's stamp, and leaves its objects as they are.
func WriteStamp(ctx context.Context, hub *watch.Hub, set Set) error {
	v, err := readInventory(ctx, hub, set)
	if err != nil {
		return err
	}
	v.record = Record{Stamp: set.Stamp}
	return v.save(ctx)
}

// Checked lists the objects that [Keeper.CheckRecord] reads. It leaves out those
// that may be confidential, which have no readiness either.
func (r Record) Checked() []sdk.Ref {
	var refs []sdk.Ref
	for _, e := range r.entries {
		if !e.Kept && !api.IsSecret(e.ref()) && kindOf(e.ref()) != "/ConfigMap" {
			refs = append(refs, e.ref())
		}
	}
	return refs
}

// CheckRecord says whether what another node applied is there and ready. It
// needs no manifests, and so cannot tell whether a field was changed.
func (k *Keeper) CheckRecord(ctx context.Context, hub *watch.Hub, record Record) (sdk.Status, error) {
	judge := ready.NewJudge(hub, k.local)
	var statuses []sdk.Status
	for _, ref := range record.Checked() {
		status, err := k.checkRecorded(ctx, hub, judge, record.set, ref)
		if err != nil {
			return sdk.Status{}, err
		}
		statuses = append(statuses, status)
	}
	return sdk.All(statuses...), nil
}

func (k *Keeper) checkRecorded(ctx context.Context, hub *watch.Hub, judge *ready.Judge, set string, ref sdk.Ref) (sdk.Status, error) {
	missing := sdk.Waiting("%s to be applied", ref)
	resource, err := hub.Resolve(ctx, ref.APIVersion, ref.Kind)
	if err != nil {
		return missing, sdk.IgnoreNotFound(err)
	}
	it, notes := &item{ref: ref}, "record of "+set
	version, err := hub.NoteLabelled(ctx, resource, managedLabel, ref)
	if err != nil || (version != "" && version == k.recall(notes, it).settledAt) {
		return sdk.Ready(), err
	}
	it.object, err = orNil(hub.Conn().Get(ctx, ref))
	switch {
	case err != nil:
		return sdk.Status{}, err
	case it.object == nil && kindOf(ref) == "batch/Job":
		return sdk.Ready(), nil // it may have expired
	case it.object == nil:
		return missing, nil
	}
	status, err := readiness(ctx, judge, it, it.object)
	if status.Ready && ready.SelfContained(ref) {
		k.remember(notes, it, func(n *note) { n.settledAt = it.object.String("metadata", "resourceVersion") })
	}
	return status, err
}

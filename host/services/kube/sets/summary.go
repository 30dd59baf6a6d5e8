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

// Summary is what a set's inventory says of it, to a node that need not have its
// manifests. Config is empty if the set is not installed.
type Summary struct {
	Stamp
	// Unfinished means that an apply under this stamp has begun and not ended.
	Unfinished bool
	// Manager is the set's field manager.
	Manager string

	set     string
	entries []entry
}

func decodeSummary(stored sdk.Object) Summary {
	data := stored.Object("data")
	return Summary{
		Stamp:      Stamp{Version: data.String("version"), Config: data.String("config"), Images: data.String("images")},
		Unfinished: data.String("unfinished") == "true",
	}
}

func (s Summary) encode(into sdk.Object) {
	for key, value := range map[string]string{"version": s.Version, "config": s.Config, "images": s.Images} {
		if value != "" {
			into.Set(value, "data", key)
		}
	}
	if s.Unfinished {
		into.Set("true", "data", "unfinished")
	}
}

func (v *inventory) restamp(stamp Stamp) {
	if stamp != v.summary.Stamp {
		v.summary = Summary{Stamp: stamp, Unfinished: true}
	}
}

func (v *inventory) restamped() bool {
	stored := decodeSummary(v.stored)
	return stored.Stamp != v.summary.Stamp || stored.Unfinished != v.summary.Unfinished
}

// ReadSummary reads a set's inventory. By name, that takes a watch of its own, but
// no right to list ConfigMaps.
func ReadSummary(ctx context.Context, hub *watch.Hub, set string, byName bool) (Summary, error) {
	v := &inventory{}
	var err error
	if byName {
		v.stored, err = orNil(hub.Get(ctx, InventoryRef(set)))
		v.entries = decodeEntries(v.stored)
	} else {
		v, err = readInventory(ctx, hub, Set{Name: set})
	}
	if err != nil {
		return Summary{}, err
	}
	summary := decodeSummary(v.stored)
	summary.Manager, summary.set, summary.entries = v.stored.String("data", "manager"), set, v.sorted()
	return summary, nil
}

// WriteStamp records a set's stamp, and leaves its objects as they are.
func WriteStamp(ctx context.Context, hub *watch.Hub, set Set) error {
	v, err := readInventory(ctx, hub, set)
	if err != nil {
		return err
	}
	v.summary = Summary{Stamp: set.Stamp}
	return v.save(ctx)
}

// Checked lists the objects that [Reconciler.CheckSummary] reads. It leaves out those
// that may be confidential, which have no readiness either.
func (s Summary) Checked() []sdk.Ref {
	var refs []sdk.Ref
	for _, e := range s.entries {
		if !e.Kept && !api.IsSecret(e.ref()) && kindOf(e.ref()) != "/ConfigMap" {
			refs = append(refs, e.ref())
		}
	}
	return refs
}

// CheckSummary says whether what another node applied is there and ready. It
// needs no manifests, and so does not notice a changed field.
func (k *Reconciler) CheckSummary(ctx context.Context, hub *watch.Hub, summary Summary) (sdk.Status, error) {
	checker := ready.NewChecker(hub, k.local)
	var statuses []sdk.Status
	for _, ref := range summary.Checked() {
		status, err := k.checkListed(ctx, hub, checker, summary.set, ref)
		if err != nil {
			return sdk.Status{}, err
		}
		statuses = append(statuses, status)
	}
	return sdk.All(statuses...), nil
}

func (k *Reconciler) checkListed(
	ctx context.Context, hub *watch.Hub, checker *ready.Checker, set string, ref sdk.Ref,
) (sdk.Status, error) {
	missing := sdk.Waiting("%s to be applied", ref)
	resource, err := hub.Resolve(ctx, ref.APIVersion, ref.Kind)
	if err != nil {
		return missing, sdk.IgnoreNotFound(err)
	}
	it, notes := &item{ref: ref}, "inventory of "+set
	version, err := hub.NoteLabelled(ctx, resource, managedLabel, ref)
	if err != nil || (version != "" && version == k.recall(notes, it).readyVersion) {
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
	status, err := readiness(ctx, checker, it, it.object)
	if status.Ready && ready.SelfContained(ref) {
		k.remember(notes, it, func(n *note) { n.readyVersion = it.object.String("metadata", "resourceVersion") })
	}
	return status, err
}

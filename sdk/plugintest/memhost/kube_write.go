package memhost

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	jsonpatch "github.com/evanphx/json-patch/v5"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wire"
)

// Apply sets the given fields, removes those that the last Apply set and this
// one does not, and keeps the rest. An array is replaced as a whole.
// An object that is refused does not keep the others from being applied.
func (k *Kube) Apply(ctx context.Context, objects ...sdk.Object) error {
	return k.core.do(ctx, "Kube.Apply", func() error {
		var failures []error
		for _, object := range objects {
			failures = append(failures, k.apply(object))
		}
		return errors.Join(failures...)
	})
}

func (k *Kube) apply(object sdk.Object) error {
	object, err := admit(object)
	if err != nil {
		return err
	}
	key := keyOf(object.Ref())
	if err := k.require(object.Ref(), "resourceVersion", object.String("metadata", "resourceVersion")); err != nil {
		return err
	}
	delete(object, "status")
	next := k.objects[key].Clone()
	withdraw(next, k.applied[key], object)
	next.Merge(object)
	k.applied[key] = object
	if k.store(next) {
		k.core.wrote("apply %s", object.Ref())
	}
	return nil
}

// withdraw removes the fields that were applied last time and are not now.
func withdraw(live, last, now sdk.Object) {
	for field := range last {
		nested := live.Object(field)
		if nested != nil && last.Object(field) != nil {
			withdraw(nested, last.Object(field), now.Object(field))
		}
		if _, kept := now[field]; !kept && len(nested) == 0 {
			delete(live, field)
		}
	}
}

// require checks a precondition on an object's metadata, if there is one.
func (k *Kube) require(ref sdk.Ref, field, want string) error {
	if have := k.objects[keyOf(ref)].String("metadata", field); want != "" && want != have {
		return fmt.Errorf("%s has %s %q, not %q: %w", ref, field, have, want, sdk.ErrConflict)
	}
	return nil
}

// Patch takes merge patches, JSON patches, and strategic patches with no array.
// A status changes only through a subresource, and a spec only without one.
func (k *Kube) Patch(ctx context.Context, ref sdk.Ref, patch sdk.Patch) (sdk.Object, error) {
	return ask(ctx, k.core, "Kube.Patch", func() (sdk.Object, error) {
		object, err := k.get(ref)
		if err != nil {
			return nil, err
		}
		if object, err = patched(object, patch); err == nil {
			object, err = admit(object)
		}
		if err != nil {
			return nil, fmt.Errorf("patch %s: %w", ref, err)
		}
		fixed := "status"
		if patch.Subresource != "" {
			fixed = "spec"
		}
		delete(object, fixed)
		if old, found := k.objects[keyOf(ref)].Clone()[fixed]; found {
			object[fixed] = old
		}
		if keyOf(object.Ref()) != keyOf(ref) {
			return nil, sdk.Permanent(fmt.Errorf("patch %s: the kind and the name cannot change", ref))
		}
		if err := k.require(ref, "resourceVersion", object.String("metadata", "resourceVersion")); err != nil {
			return nil, err
		}
		if k.require(ref, "uid", object.String("metadata", "uid")) != nil {
			return nil, sdk.Permanent(fmt.Errorf("patch %s: the UID cannot change", ref))
		}
		if k.store(object) {
			k.core.wrote("patch %s", ref)
		}
		return object.Clone(), nil
	})
}

func patched(object sdk.Object, patch sdk.Patch) (sdk.Object, error) {
	switch patch.Type {
	case sdk.JSONPatch:
		return jsonPatched(object, patch.Body)
	case "", sdk.MergePatch, sdk.StrategicPatch:
		overlay, err := wire.DecodeObject(patch.Body)
		if err != nil {
			return nil, sdk.Permanent(err)
		}
		if patch.Type == sdk.StrategicPatch && hasArray(overlay) {
			return nil, errors.New("the in-memory API has no schemas, so it cannot merge an array strategically")
		}
		object.Merge(overlay)
		return object, nil
	}
	return nil, sdk.Permanent(fmt.Errorf("%q is no type of patch", patch.Type))
}

func jsonPatched(object sdk.Object, body []byte) (sdk.Object, error) {
	operations, err := jsonpatch.DecodePatch(body)
	if err != nil {
		return nil, sdk.Permanent(err)
	}
	data, err := json.Marshal(object)
	if err == nil {
		data, err = operations.Apply(data)
	}
	if err != nil {
		return nil, sdk.Permanent(err)
	}
	return wire.DecodeObject(data)
}

func hasArray(object sdk.Object) bool {
	for field, value := range object {
		if _, is := value.([]any); is || hasArray(object.Object(field)) {
			return true
		}
	}
	return false
}

// Delete removes an object, or marks one that has finalizers as being deleted.
func (k *Kube) Delete(ctx context.Context, ref sdk.Ref, options sdk.DeleteOptions) error {
	return k.core.do(ctx, "Kube.Delete", func() error {
		if _, err := k.get(ref); err != nil {
			return sdk.IgnoreNotFound(err)
		}
		err := errors.Join(k.require(ref, "uid", options.UID), k.require(ref, "resourceVersion", options.ResourceVersion))
		if err == nil {
			k.remove("delete", ref)
		}
		return err
	})
}

// Evict deletes a pod. To play a disruption budget, fail "Kube.Evict" with
// [sdk.ErrConflict].
func (k *Kube) Evict(ctx context.Context, namespace, pod string) error {
	return k.core.do(ctx, "Kube.Evict", func() error {
		ref := sdk.Ref{APIVersion: "v1", Kind: "Pod", Namespace: namespace, Name: pod}
		_, err := k.get(ref)
		k.remove("evict", ref)
		return err
	})
}

func (k *Kube) remove(action string, ref sdk.Ref) {
	if object, err := k.get(ref); err == nil {
		object.Set("1970-01-01T00:00:00Z", "metadata", "deletionTimestamp")
		if k.store(object) {
			k.core.wrote("%s %s", action, ref)
		}
	}
}

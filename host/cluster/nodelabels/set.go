package nodelabels

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

// owned names the labels and taints that a worker may change or take away again. It is kept
// where the worker cannot write, so that it cannot shed an administrator's taint.
type owned struct {
	UID    string   `json:"uid"`
	Labels []string `json:"labels,omitempty"`
	Taints []string `json:"taints,omitempty"`
}

func ownersRef() sdk.Ref {
	return sdk.Ref{APIVersion: "v1", Kind: "ConfigMap", Namespace: "kube-system", Name: "keelson-marks"}
}

// Set gives each worker, by name, those of the requested labels and taints that it may have.
func Set(ctx context.Context, api sdk.Kube, wanted map[string]Request) error {
	if len(wanted) == 0 {
		return nil
	}
	owners, err := api.Get(ctx, ownersRef())
	if errors.Is(err, sdk.ErrNotFound) {
		ref := ownersRef()
		metadata := sdk.Object{"namespace": ref.Namespace, "name": ref.Name}
		err = api.Apply(ctx, sdk.Object{"apiVersion": ref.APIVersion, "kind": ref.Kind, "metadata": metadata})
	}
	if err != nil {
		return err
	}
	var failures []error
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		permitted, refused := wanted[name].permitted()
		w := worker{api: api, name: name, wanted: permitted, recorded: owners.String("data", name)}
		failures = append(failures, w.update(ctx))
		if len(refused) > 0 {
			failures = append(failures, fmt.Errorf("worker %s may not give itself %s: take that out of its config",
				name, strings.Join(refused, ", ")))
		}
	}
	return errors.Join(failures...)
}

type worker struct {
	api      sdk.Kube
	name     string
	wanted   Request
	recorded string
}

// update records the worker as the owner of a label or taint before it is set, and until it is gone.
func (w *worker) update(ctx context.Context) error {
	node, err := w.api.Get(ctx, sdk.NodeRef(w.name))
	if err != nil {
		return err
	}
	own := w.claim(node)
	if err := w.record(ctx, own); err != nil {
		return err
	}
	if changes := w.changes(node, own); len(changes) > 0 {
		changes.Set(node.String("metadata", "resourceVersion"), "metadata", "resourceVersion")
		if err := w.patch(ctx, node.Ref(), changes); err != nil {
			return err
		}
	}
	own.Labels = slices.DeleteFunc(own.Labels, func(key string) bool { _, stays := w.wanted.Labels[key]; return !stays })
	own.Taints = slices.DeleteFunc(own.Taints, func(id string) bool { return !hasTaint(w.wanted.Taints, id) })
	return w.record(ctx, own)
}

// claim adds the wanted labels and taints that the Node lacks. On a new Node it adds them
// all, since its kubelet registered it with them.
func (w *worker) claim(node sdk.Object) owned {
	var own owned
	uid := node.String("metadata", "uid")
	fresh := json.Unmarshal([]byte(w.recorded), &own) != nil || own.UID != uid
	if fresh {
		own = owned{UID: uid}
	}
	for key := range w.wanted.Labels {
		if fresh || node.Get("metadata", "labels", key) == nil {
			own.Labels = append(own.Labels, key)
		}
	}
	var present []sdk.Taint
	for _, entry := range node.Objects("spec", "taints") {
		present = append(present, taintOf(entry))
	}
	for _, taint := range w.wanted.Taints {
		if fresh || !hasTaint(present, taint.ID()) {
			own.Taints = append(own.Taints, taint.ID())
		}
	}
	own.Labels = slices.Compact(slices.Sorted(slices.Values(own.Labels)))
	own.Taints = slices.Compact(slices.Sorted(slices.Values(own.Taints)))
	return own
}

func (w *worker) changes(node sdk.Object, own owned) sdk.Object {
	changes := sdk.Object{}
	for _, key := range own.Labels {
		found := node.Get("metadata", "labels", key)
		if value, stays := w.wanted.Labels[key]; stays && found != value {
			changes.Set(value, "metadata", "labels", key)
		} else if !stays && found != nil {
			changes.Set(nil, "metadata", "labels", key)
		}
	}
	missing := slices.DeleteFunc(slices.Clone(w.wanted.Taints), func(t sdk.Taint) bool {
		return !slices.Contains(own.Taints, t.ID())
	})
	found := node.Objects("spec", "taints")
	kept := slices.DeleteFunc(slices.Clone(found), func(entry sdk.Object) bool {
		taint := taintOf(entry)
		missing = slices.DeleteFunc(missing, func(t sdk.Taint) bool { return t == taint })
		return slices.Contains(own.Taints, taint.ID()) && !slices.Contains(w.wanted.Taints, taint)
	})
	if len(kept) < len(found) || len(missing) > 0 {
		for _, taint := range missing {
			kept = append(kept, sdk.Object{"key": taint.Key, "value": taint.Value, "effect": taint.Effect})
		}
		changes.Set(kept, "spec", "taints")
	}
	return changes
}

func (w *worker) record(ctx context.Context, own owned) error {
	text, err := json.Marshal(own)
	if err != nil || string(text) == w.recorded {
		return err
	}
	w.recorded = string(text)
	return w.patch(ctx, ownersRef(), sdk.Object{"data": sdk.Object{w.name: w.recorded}})
}

func hasTaint(taints []sdk.Taint, id string) bool {
	return slices.ContainsFunc(taints, func(t sdk.Taint) bool { return t.ID() == id })
}

func (w *worker) patch(ctx context.Context, ref sdk.Ref, changes sdk.Object) error {
	return (&sdk.Host{Kube: w.api}).MergePatch(ctx, ref, changes)
}

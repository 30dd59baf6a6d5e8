package watch

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/sdk"
)

// Get reads an object and follows it by name.
func (h *Hub) Get(ctx context.Context, ref sdk.Ref) (sdk.Object, error) {
	if err := api.CheckName(ref); err != nil {
		return nil, err
	}
	resource, err := h.Resolve(ctx, ref.APIVersion, ref.Kind)
	if err != nil {
		return nil, fmt.Errorf("read %s: %w", ref, err)
	}
	if _, err := h.note(ctx, byName(resource, ref.Namespace, ref.Name), objectName{}); err != nil {
		return nil, err
	}
	object, err := h.conn.Get(ctx, ref)
	return object, h.noteIfUnserved(ctx, resource, err)
}

func byName(resource api.Resource, namespace, name string) watchKey {
	return watchKey{Selection: api.Selection{
		Resource:  resource,
		Namespace: resource.Ref(namespace, name).Namespace,
		Fields:    fields.OneTermEqualSelector("metadata.name", name).String(),
	}}
}

// List reads the objects that match and follows the query. A kind that is not
// served has none.
func (h *Hub) List(ctx context.Context, query sdk.Query) ([]sdk.Object, error) {
	objects, err := h.list(ctx, query)
	if errors.Is(err, api.ErrUnknownKind) {
		return nil, nil
	}
	return objects, err
}

func (h *Hub) list(ctx context.Context, query sdk.Query) ([]sdk.Object, error) {
	_, badLabels := labels.Parse(query.Labels)
	_, badFields := fields.ParseSelector(query.Fields)
	if err := errors.Join(badLabels, badFields); err != nil {
		return nil, sdk.Permanent(fmt.Errorf("list %s: bad selector: %w", query.Kind, err))
	}
	resource, err := h.Resolve(ctx, query.APIVersion, query.Kind)
	if err != nil {
		return nil, fmt.Errorf("list %s: %w", query.Kind, err)
	}
	selection := api.Selection{Resource: resource, Labels: query.Labels, Fields: query.Fields}
	if resource.Namespaced {
		selection.Namespace = query.Namespace
	}
	if _, err := h.note(ctx, watchKey{Selection: selection}, objectName{}); err != nil {
		return nil, err
	}
	objects, err := h.conn.List(ctx, selection)
	return objects, h.noteIfUnserved(ctx, resource, err)
}

// noteIfUnserved covers a kind that went away after it was resolved.
func (h *Hub) noteIfUnserved(ctx context.Context, resource api.Resource, err error) error {
	if errors.Is(err, api.ErrUnknownKind) {
		return errors.Join(err, h.noteKind(ctx, kindKey{resource.GroupVersion().String(), resource.Kind}, absent))
	}
	return err
}

// NoteLabelled follows one object through the single watch on all of its kind
// that have a label. It returns the resource version that the watch last saw,
// or "" if it knows none. Any later change wakes the reader.
func (h *Hub) NoteLabelled(ctx context.Context, resource api.Resource, label string, ref sdk.Ref) (string, error) {
	name := objectName{ref.Namespace, ref.Name}
	w, err := h.note(ctx, watchKey{Selection: api.Selection{Resource: resource, Labels: label}, versioned: true}, name)
	if w == nil {
		return "", err
	}
	return w.version(name), nil
}

// NoteHealth wakes the reader when the API is lost or back. It takes a watch to
// notice the loss, so one is kept on an object that even a kubelet may read.
func (h *Hub) NoteHealth(ctx context.Context) error {
	h.health.Note(ctx, struct{}{})
	services := api.Resource{
		GroupVersionResource: schema.GroupVersionResource{Version: "v1", Resource: "services"},
		Kind:                 "Service", Namespaced: true,
	}
	return reads.Note(ctx, func(func()) (func(), error) {
		_, release := h.acquireWatch(byName(services, "default", "kubernetes"))
		return release, nil
	})
}

// note returns no watch if nobody follows the read, or nobody can.
func (h *Hub) note(ctx context.Context, key watchKey, name objectName) (w *objectWatch, err error) {
	if !key.Resource.Watchable {
		return nil, nil
	}
	err = reads.Note(ctx, func(wake func()) (release func(), err error) {
		w, release, err = h.subscribe(ctx, key, name, wake)
		return release, err
	})
	return w, err
}

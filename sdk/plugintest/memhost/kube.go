package memhost

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wire"
)

// Kube implements [sdk.Kube]. It keeps objects of any kind, with UIDs, resource
// versions, generations and finalizers. It has no schemas and no controllers:
// a workload is not ready until [Kube.MarkReady] or a status says so.
type Kube struct {
	core     *core
	objects  map[key]sdk.Object
	applied  map[key]sdk.Object
	sets     map[string][]sdk.Ref
	revision int
	handlers map[string]Handler
	streams  map[string]StreamHandler
}

// key leaves out the version, for an object is the same in all of them.
type key struct{ group, kind, namespace, name string }

func keyOf(ref sdk.Ref) key {
	return key{path.Dir(ref.APIVersion), ref.Kind, namespaceOf(ref), ref.Name}
}

// namespaceOf returns where the API would put an object. Only for the common kinds is it
// known whether they have a namespace; any other is taken at its word.
func namespaceOf(ref sdk.Ref) string {
	switch path.Dir(ref.APIVersion) + "/" + ref.Kind {
	case "./Node", "./Namespace", "./PersistentVolume":
		return ""
	case "./ConfigMap", "./Secret", "./Service", "./ServiceAccount", "./Pod", "./PersistentVolumeClaim",
		"apps/DaemonSet", "apps/Deployment", "apps/StatefulSet", "batch/Job":
		return cmp.Or(ref.Namespace, "default")
	}
	return ref.Namespace
}

func checkName(ref sdk.Ref) error {
	if ref.Name == "" || strings.ContainsAny(ref.Name+ref.Namespace, "/%") {
		return sdk.Permanent(fmt.Errorf("%q needs a name, with no / or %% in it", ref))
	}
	return nil
}

func newKube(c *core) *Kube {
	return &Kube{
		core: c, objects: map[key]sdk.Object{}, applied: map[key]sdk.Object{}, sets: map[string][]sdk.Ref{},
		handlers: map[string]Handler{"/readyz": func(sdk.Request) ([]byte, error) { return []byte("ok"), nil }},
		streams:  map[string]StreamHandler{},
	}
}

// Put stores whole objects, status included, as someone else's doing. It
// panics on one that has no name or is not JSON.
func (k *Kube) Put(objects ...sdk.Object) {
	defer k.core.lock()()
	for _, object := range objects {
		object, err := admit(object)
		if err != nil {
			panic("memhost: " + err.Error())
		}
		k.store(object)
	}
}

// Edit changes a stored object, as someone else's doing. It panics if there is none.
func (k *Kube) Edit(ref sdk.Ref, edit func(sdk.Object)) {
	object := k.Object(ref)
	if object == nil {
		panic(fmt.Sprintf("memhost: there is no %s to edit", ref))
	}
	edit(object)
	k.Put(object)
}

// Drop takes objects away, as someone else's doing, finalizers or not.
func (k *Kube) Drop(refs ...sdk.Ref) {
	defer k.core.lock()()
	for _, ref := range refs {
		delete(k.objects, keyOf(ref))
	}
}

// Object returns a copy of an object, or nil.
func (k *Kube) Object(ref sdk.Ref) sdk.Object {
	defer k.core.lock()()
	object, _ := k.get(ref)
	return object
}

// Objects returns a copy of every object, sorted by kind, namespace and name.
func (k *Kube) Objects() []sdk.Object {
	defer k.core.lock()()
	return k.all()
}

// Get reads an object.
func (k *Kube) Get(ctx context.Context, ref sdk.Ref) (sdk.Object, error) {
	return read(ctx, k.core, "Kube.Get", func() (sdk.Object, error) { return k.get(ref) })
}

// List reads the objects that match.
func (k *Kube) List(ctx context.Context, query sdk.Query) ([]sdk.Object, error) {
	return read(ctx, k.core, "Kube.List", func() ([]sdk.Object, error) {
		matches, err := compile(query)
		if err != nil {
			return nil, sdk.Permanent(err)
		}
		return slices.DeleteFunc(k.all(), func(object sdk.Object) bool { return !matches(object) }), nil
	})
}

func (k *Kube) get(ref sdk.Ref) (sdk.Object, error) {
	if err := checkName(ref); err != nil {
		return nil, err
	}
	if object, found := k.objects[keyOf(ref)]; found {
		return object.Clone(), nil
	}
	return nil, fmt.Errorf("%s: %w", ref, sdk.ErrNotFound)
}

func (k *Kube) all() []sdk.Object {
	keys := slices.SortedFunc(maps.Keys(k.objects), func(a, b key) int {
		return cmp.Or(cmp.Compare(a.kind, b.kind), cmp.Compare(a.namespace, b.namespace),
			cmp.Compare(a.name, b.name), cmp.Compare(a.group, b.group))
	})
	objects := make([]sdk.Object, len(keys))
	for i, key := range keys {
		objects[i] = k.objects[key].Clone()
	}
	return objects
}

// admit returns a copy as the API would store it: only what JSON can express, in its
// namespace, and with a Secret's stringData moved to its data.
func admit(object sdk.Object) (sdk.Object, error) {
	if ref := object.Ref(); ref.APIVersion == "" || ref.Kind == "" || ref.Name == "" {
		return nil, sdk.Permanent(fmt.Errorf("object %q needs an apiVersion, a kind and a name", ref))
	}
	data, err := json.Marshal(object)
	if err != nil {
		return nil, sdk.Permanent(fmt.Errorf("write %s as JSON: %w", object.Ref(), err))
	}
	if object, err = wire.DecodeObject(data); err != nil {
		return nil, err
	}
	ref := object.Ref()
	delete(object.Object("metadata"), "namespace")
	if namespace := namespaceOf(ref); namespace != "" {
		object.Set(namespace, "metadata", "namespace")
	}
	if ref.APIVersion == "v1" && ref.Kind == "Secret" {
		for key := range object.Object("stringData") {
			object.Set(base64.StdEncoding.EncodeToString([]byte(object.String("stringData", key))), "data", key)
		}
		delete(object, "stringData")
	}
	return object, nil
}

// store keeps an object, fills in what the API server would, and says whether
// anything changed.
func (k *Kube) store(object sdk.Object) bool {
	key, metadata := keyOf(object.Ref()), object.Object("metadata")
	old := k.objects[key]
	version := strconv.Itoa(k.revision + 1)
	metadata["uid"] = cmp.Or(metadata.String("uid"), old.String("metadata", "uid"), "uid-"+version)
	metadata["generation"] = cmp.Or(old.Int("metadata", "generation"), metadata.Int("generation"), 1)
	metadata["resourceVersion"] = old.String("metadata", "resourceVersion")
	if reflect.DeepEqual(object, old) {
		return false
	}
	if old != nil && !reflect.DeepEqual(object["spec"], old["spec"]) {
		metadata["generation"] = metadata.Int("generation") + 1
	}
	k.revision++
	metadata["resourceVersion"] = version
	k.objects[key] = object
	if metadata["deletionTimestamp"] != nil && len(metadata.Strings("finalizers")) == 0 {
		delete(k.objects, key)
	}
	return true
}

package addon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

// Clone returns a deep copy, for Render to change.
func Clone(objects []sdk.Object) []sdk.Object {
	objects = slices.Clone(objects)
	for i, object := range objects {
		objects[i] = object.Clone()
	}
	return objects
}

// Find returns the object of this kind and name, which shares memory with
// objects, or nil. [Release.Expect] rules nil out.
func Find(objects []sdk.Object, kind, name string) sdk.Object {
	for _, object := range objects {
		if ref := object.Ref(); ref.Kind == kind && ref.Name == name {
			return object
		}
	}
	return nil
}

// Expect fails unless the release's objects include those that the plugin changes.
func (r *Release) Expect(objects []sdk.Object, refs ...sdk.Ref) error {
	for _, ref := range refs {
		object := Find(objects, ref.Kind, ref.Name)
		if object == nil || (ref.APIVersion == "apps/v1" && len(manifest.PodSpec(object).Objects("containers")) == 0) {
			return fmt.Errorf("the manifests in %s have no usable %s; "+
				"restore upstream's files, or set a version that this plugin supports", r.dir(), ref)
		}
	}
	return nil
}

// SetEnv sets a variable in a workload's first container.
func SetEnv(workload sdk.Object, name, value string) {
	container := manifest.PodSpec(workload).Objects("containers")[0]
	variable := sdk.Object{"name": name, "value": value}
	variables := container.Objects("env")
	if i := slices.IndexFunc(variables, func(v sdk.Object) bool { return v.String("name") == name }); i >= 0 {
		variables[i] = variable
	} else {
		variables = append(variables, variable)
	}
	container["env"] = variables
}

// Env returns the value of a variable in the first of a workload's containers that has it, or "".
func Env(workload sdk.Object, name string) string {
	for _, container := range manifest.PodSpec(workload).Objects("containers") {
		for _, variable := range container.Objects("env") {
			if variable.String("name") == name {
				return variable.String("value")
			}
		}
	}
	return ""
}

// Lookup reads an object from the cluster. If there is none, it returns nil and no error.
func Lookup(ctx context.Context, host *sdk.Host, ref sdk.Ref) (sdk.Object, error) {
	object, err := host.Kube.Get(ctx, ref)
	if errors.Is(err, sdk.ErrNotFound) {
		return nil, nil
	}
	return object, err
}

// ConfigMap returns the reference to a ConfigMap.
func ConfigMap(namespace, name string) sdk.Ref {
	return sdk.Ref{APIVersion: "v1", Kind: "ConfigMap", Namespace: namespace, Name: name}
}

// SetJSON writes a value to a key of a ConfigMap. JSON is also YAML.
func SetJSON(configMap sdk.Object, key string, value sdk.Object) error {
	text, err := json.MarshalIndent(value, "", "  ")
	configMap.Set(string(text)+"\n", "data", key)
	return err
}

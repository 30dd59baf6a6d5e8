package addon

import (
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
			return fmt.Errorf("the manifests in %s have no usable %s; restore upstream's files, or set a version that this plugin supports", r.Dir(), ref)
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

// Env returns a variable of a workload's first container.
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

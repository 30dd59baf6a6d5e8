package manifests

import (
	"maps"
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/builtin"
)

// patchInNamespace does what "kubectl apply -n" does. The patches come in between, so
// that they can name the namespace, and can move an object that has another.
func (s spec) patchInNamespace(objects []sdk.Object) ([]sdk.Object, error) {
	if s.Namespace == "" {
		return s.Apply(objects)
	}
	kinds := clusterKindsOf(objects)
	for _, object := range objects {
		if ref := object.Ref(); ref.Namespace == "" && kinds.namespaced(ref) {
			object.Set(s.Namespace, "metadata", "namespace")
		}
	}
	objects, err := s.Apply(objects)
	if err != nil {
		return nil, err
	}
	var problems sdk.Problems
	for _, object := range objects {
		if ref := object.Ref(); ref.Namespace != s.Namespace && kinds.namespaced(ref) {
			problems.Add("namespace", "%s is not in %q; patch its metadata.namespace, or move it to another folder",
				ref, s.Namespace)
			break
		}
	}
	return objects, problems.Err()
}

// addNamespace has the first stage make the folder's namespace, unless the folder defines it.
func (s spec) addNamespace(stages []stage) {
	if s.Namespace == "" || builtin.IsNamespace(s.Namespace) || (len(stages) == 1 && len(stages[0].objects) == 0) {
		return
	}
	namespace := sdk.Object{"apiVersion": "v1", "kind": "Namespace", "metadata": map[string]any{"name": s.Namespace}}
	// So it does not conflict with another folder's or a plugin's definition.
	namespace.Set("true", "metadata", "annotations", sdk.CreateOnly)
	for _, stage := range stages {
		if slices.ContainsFunc(stage.objects, func(object sdk.Object) bool { return object.Ref() == namespace.Ref() }) {
			return
		}
	}
	stages[0].objects = slices.Insert(stages[0].objects, 0, namespace)
}

// shareNamespaces gives a Namespace that several folders define the labels and
// annotations of all of them. One that they set differently stays a conflict.
func shareNamespaces(folders []folder) {
	byName := map[string][]sdk.Object{}
	for _, f := range folders {
		for _, object := range f.component.Objects {
			if ref := object.Ref(); ref.APIVersion == "v1" && ref.Kind == "Namespace" {
				byName[ref.Name] = append(byName[ref.Name], object)
			}
		}
	}
	for _, definitions := range byName {
		for _, field := range []string{"labels", "annotations"} {
			all := sdk.Object{}
			for _, namespace := range definitions {
				maps.Copy(all, namespace.Object("metadata", field))
			}
			delete(all, sdk.CreateOnly)
			for _, namespace := range definitions {
				for key, value := range all {
					if namespace.Get("metadata", field, key) == nil {
						namespace.Set(value, "metadata", field, key)
					}
				}
			}
		}
	}
}

package manifests

import (
	"maps"

	"keelson.dev/keelson/sdk"
)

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

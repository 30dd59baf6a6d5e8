package manifests

import (
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/builtin"
)

// clusterKinds has, by API group, the custom kinds whose objects are in no namespace.
type clusterKinds map[string][]string

// clusterKindsOf reads the CRDs among the objects.
func clusterKindsOf(objects []sdk.Object) clusterKinds {
	kinds := clusterKinds{}
	for _, object := range objects {
		if object.String("kind") == "CustomResourceDefinition" && object.String("spec", "scope") == "Cluster" {
			group := object.String("spec", "group")
			kinds[group] = append(kinds[group], object.String("spec", "names", "kind"))
		}
	}
	return kinds
}

// namespaced is true for an unknown kind: the host drops a namespace that the API server has no use for.
func (k clusterKinds) namespaced(ref sdk.Ref) bool {
	group, _, _ := strings.Cut(ref.APIVersion, "/")
	return !builtin.IsClusterScoped(ref) && !slices.Contains(k[group], ref.Kind)
}

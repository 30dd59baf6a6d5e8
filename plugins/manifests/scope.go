package manifests

import (
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

// clusterKinds has, by API group, the kinds whose objects are in no namespace.
type clusterKinds map[string][]string

// clusterKindsOf knows Kubernetes' own kinds and those of the objects' CRDs. Any other
// counts as namespaced: the host drops a namespace that the API server has no use for.
func clusterKindsOf(objects []sdk.Object) clusterKinds {
	kinds := clusterKinds{
		"": {"Namespace", "Node", "PersistentVolume"},
		"admissionregistration.k8s.io": {
			"MutatingAdmissionPolicy", "MutatingAdmissionPolicyBinding", "MutatingWebhookConfiguration",
			"ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding", "ValidatingWebhookConfiguration",
		},
		"apiextensions.k8s.io":         {"CustomResourceDefinition"},
		"apiregistration.k8s.io":       {"APIService"},
		"certificates.k8s.io":          {"CertificateSigningRequest", "ClusterTrustBundle"},
		"flowcontrol.apiserver.k8s.io": {"FlowSchema", "PriorityLevelConfiguration"},
		"networking.k8s.io":            {"IPAddress", "IngressClass", "ServiceCIDR"},
		"node.k8s.io":                  {"RuntimeClass"},
		"rbac.authorization.k8s.io":    {"ClusterRole", "ClusterRoleBinding"},
		"resource.k8s.io":              {"DeviceClass", "ResourceSlice"},
		"scheduling.k8s.io":            {"PriorityClass"},
		"storage.k8s.io":               {"CSIDriver", "CSINode", "StorageClass", "VolumeAttachment", "VolumeAttributesClass"},
	}
	for _, object := range objects {
		if object.String("kind") == "CustomResourceDefinition" && object.String("spec", "scope") == "Cluster" {
			group := object.String("spec", "group")
			kinds[group] = append(kinds[group], object.String("spec", "names", "kind"))
		}
	}
	return kinds
}

func (k clusterKinds) namespaced(ref sdk.Ref) bool {
	group, _, hasGroup := strings.Cut(ref.APIVersion, "/")
	if !hasGroup {
		group = ""
	}
	return !slices.Contains(k[group], ref.Kind)
}

package sets

import (
	"strings"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/sdk"
)

const (
	namespaceKind      = "/Namespace"
	claimKind          = "/PersistentVolumeClaim"
	secretKind         = "/Secret"
	configMapKind      = "/ConfigMap"
	volumeKind         = "/PersistentVolume"
	definitionKind     = "apiextensions.k8s.io/CustomResourceDefinition"
	apiServiceKind     = "apiregistration.k8s.io/APIService"
	validatingWebhooks = "admissionregistration.k8s.io/ValidatingWebhookConfiguration"
	mutatingWebhooks   = "admissionregistration.k8s.io/MutatingWebhookConfiguration"
)

func kindOf(ref sdk.Ref) string { return api.Group(ref.APIVersion) + "/" + ref.Kind }

// tier orders objects: they are applied upwards and deleted downwards.
type tier int

const (
	prerequisites tier = iota
	// accounts come before settings, which may be a service account's token.
	accounts
	settings
	workloads
	interceptors
	customResources
)

func tierOf(ref sdk.Ref) tier {
	switch kindOf(ref) {
	case namespaceKind, definitionKind:
		return prerequisites
	case "/ServiceAccount", "rbac.authorization.k8s.io/Role", "rbac.authorization.k8s.io/ClusterRole",
		"scheduling.k8s.io/PriorityClass", "storage.k8s.io/StorageClass", "/LimitRange", "/ResourceQuota", volumeKind:
		return accounts
	case "/Pod", "/ReplicationController":
		return workloads
	}
	switch group := api.Group(ref.APIVersion); group {
	case "apps", "batch":
		return workloads
	case "admissionregistration.k8s.io", "apiregistration.k8s.io":
		return interceptors
	case "rbac.authorization.k8s.io", "storage.k8s.io", "networking.k8s.io", "node.k8s.io", "coordination.k8s.io",
		"discovery.k8s.io", "certificates.k8s.io", "resource.k8s.io", "flowcontrol.apiserver.k8s.io":
		return settings
	default:
		if !strings.Contains(group, ".") {
			return settings
		}
		return customResources
	}
}

// mayContainData reports whether deleting an object can destroy what users stored.
func mayContainData(ref sdk.Ref) bool {
	switch kindOf(ref) {
	case namespaceKind, definitionKind, claimKind, volumeKind:
		return true
	}
	return false
}

// recreatable reports whether an object of this kind can be deleted and made again without loss.
func recreatable(ref sdk.Ref) bool {
	switch kindOf(ref) {
	case "batch/Job", "apps/Deployment", "apps/DaemonSet", "apps/ReplicaSet", "/Pod", "/Service",
		"rbac.authorization.k8s.io/RoleBinding", "rbac.authorization.k8s.io/ClusterRoleBinding",
		"storage.k8s.io/StorageClass", "storage.k8s.io/CSIDriver", "scheduling.k8s.io/PriorityClass",
		"node.k8s.io/RuntimeClass", "networking.k8s.io/IngressClass":
		return true
	}
	return false
}

// hasPods reports whether a workload's controller has made any pod.
func hasPods(live sdk.Object) bool {
	status := live.Object("status")
	return status.Int("replicas")+status.Int("currentNumberScheduled")+status.Int("active") > 0
}

// Package kubeobject builds, reads and edits common Kubernetes objects.
package kubeobject

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

// RBACGroup is the API group of roles and their bindings.
const RBACGroup = "rbac.authorization.k8s.io"

// New returns an object that has these fields besides its name.
func New(apiVersion, kind, namespace, name string, fields sdk.Object) sdk.Object {
	o := sdk.Object{"apiVersion": apiVersion, "kind": kind, "metadata": sdk.Object{"name": name}}
	if namespace != "" {
		o.Set(namespace, "metadata", "namespace")
	}
	o.Merge(fields)
	return o
}

// ConfigMap returns one with this data.
func ConfigMap(namespace, name string, data sdk.Object) sdk.Object {
	return New("v1", "ConfigMap", namespace, name, sdk.Object{"data": data})
}

// Subjects returns users or groups, for a role binding.
func Subjects(kind string, names ...string) []sdk.Object {
	var list []sdk.Object
	for _, name := range names {
		list = append(list, sdk.Object{"apiGroup": RBACGroup, "kind": kind, "name": name})
	}
	return list
}

// ReadableBy returns a ConfigMap or a Secret with the role and binding that let readers get it.
func ReadableBy(holder sdk.Object, role string, readers []sdk.Object) []sdk.Object {
	ref := holder.Ref()
	return []sdk.Object{
		holder,
		New(RBACGroup+"/v1", "Role", ref.Namespace, role, sdk.Object{"rules": []sdk.Object{{
			"apiGroups": []string{""}, "resources": []string{strings.ToLower(ref.Kind) + "s"},
			"resourceNames": []string{ref.Name}, "verbs": []string{"get"},
		}}}),
		New(RBACGroup+"/v1", "RoleBinding", ref.Namespace, role, sdk.Object{
			"roleRef":  sdk.Object{"apiGroup": RBACGroup, "kind": "Role", "name": role},
			"subjects": readers,
		}),
	}
}

// DropVolume takes a volume and its mounts out of a pod's spec.
func DropVolume(spec sdk.Object, name string) {
	named := func(entry sdk.Object) bool { return entry.String("name") == name }
	spec["volumes"] = slices.DeleteFunc(spec.Objects("volumes"), named)
	for _, container := range spec.Objects("containers") {
		container["volumeMounts"] = slices.DeleteFunc(container.Objects("volumeMounts"), named)
	}
}

// SystemNamespace is the namespace of the control plane and of the cluster's own add-ons.
const SystemNamespace = "kube-system"

// RevisionAnnotation restarts a pod when what it reads only once has changed.
const RevisionAnnotation = "keelson.dev/revision"

// Annotate sets an annotation of a Node or, given "", takes it away.
func Annotate(ctx context.Context, host *sdk.Host, node, key, value string) error {
	annotations := sdk.Object{key: value}
	if value == "" {
		annotations[key] = nil
	}
	return host.MergePatch(ctx, sdk.NodeRef(node), sdk.Object{"metadata": sdk.Object{"annotations": annotations}})
}

// ClusterRoleBinding gives a ClusterRole to one subject, whose kind is "Group" or "User".
func ClusterRoleBinding(name, clusterRole, kind, subject string) sdk.Object {
	return New(RBACGroup+"/v1", "ClusterRoleBinding", "", name, sdk.Object{
		"roleRef":  sdk.Object{"apiGroup": RBACGroup, "kind": "ClusterRole", "name": clusterRole},
		"subjects": Subjects(kind, subject),
	})
}

// Schemas returns the schemas of the CRDs among the objects, by apiVersion and kind.
func Schemas(objects []sdk.Object) map[sdk.Ref]sdk.Object {
	all := map[sdk.Ref]sdk.Object{}
	for _, crd := range objects {
		if crd.String("kind") != "CustomResourceDefinition" {
			continue
		}
		for _, version := range crd.Objects("spec", "versions") {
			apiVersion := crd.String("spec", "group") + "/" + version.String("name")
			kind := sdk.Ref{APIVersion: apiVersion, Kind: crd.String("spec", "names", "kind")}
			all[kind] = version.Object("schema", "openAPIV3Schema")
		}
	}
	return all
}

// Evictable says whether a drain should evict a pod: not if it has finished, is static or belongs to a
// DaemonSet. It also returns the kind of the pod's controller.
func Evictable(pod sdk.Object) (controller string, evictable bool) {
	for _, owner := range pod.Objects("metadata", "ownerReferences") {
		if owner.Bool("controller") {
			controller = owner.String("kind")
		}
	}
	phase := pod.String("status", "phase")
	static := pod.Get("metadata", "annotations", "kubernetes.io/config.mirror") != nil
	return controller, !static && controller != "DaemonSet" && phase != "Succeeded" && phase != "Failed"
}

// Enumerate lists the first five objects or names for a message, and counts the rest.
func Enumerate[T any](things []T) string {
	const shown = 5
	var names []string
	for _, thing := range things[:min(shown, len(things))] {
		names = append(names, fmt.Sprint(thing))
	}
	if len(things) > shown {
		return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), len(things)-shown)
	}
	return strings.Join(names, ", ")
}

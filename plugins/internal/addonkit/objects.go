// Package addonkit is what Keelson's own add-on plugins share and a vendor's plugin does not need: repairs,
// cleaning up a node, kubeconfigs and stored state. What vendors need too is in sdk/addon.
package addonkit

import (
	"maps"

	"keelson.dev/keelson/sdk"
)

// NewObject returns the object that ref names, with the given top-level fields.
func NewObject(ref sdk.Ref, fields sdk.Object) sdk.Object {
	metadata := sdk.Object{"namespace": ref.Namespace, "name": ref.Name}
	object := sdk.Object{"apiVersion": ref.APIVersion, "kind": ref.Kind, "metadata": metadata}
	maps.Copy(object, fields)
	return object
}

// Nodes selects all of the cluster's Nodes.
func Nodes() sdk.Query { return sdk.Query{APIVersion: "v1", Kind: "Node"} }

// Cordoned says whether a Node is unschedulable. A nil one is not.
func Cordoned(node sdk.Object) bool { return node.Bool("spec", "unschedulable") }

// Deleting says whether an object's deletion has begun.
func Deleting(object sdk.Object) bool { return object.Get("metadata", "deletionTimestamp") != nil }

// Flag returns the value that sets an annotation to "true" in a merge patch, or removes it.
func Flag(set bool) any {
	if set {
		return "true"
	}
	return nil
}

package podsecurity

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

const (
	// sharedLabel marks a namespace that is privileged only for the pods that its grants name.
	sharedLabel = "keelson.dev/pod-security"
	// grantPrefix begins a namespace's annotation that contains one component's [Grant.Pods].
	grantPrefix = "pod-security.keelson.dev/"
)

// Grant is what a component needs of one namespace. The zero value is nothing.
type Grant struct {
	// Whole opens the namespace to every pod.
	Whole bool
	// Labelled means that the component gives the namespace a level itself.
	Labelled bool
	// Pods is a regular expression for the KIND/NAME of a pod, of its owner or of its service account.
	Pods string
}

// NamespaceRef names a Namespace.
func NamespaceRef(name string) sdk.Ref {
	return sdk.Ref{APIVersion: "v1", Kind: "Namespace", Name: name}
}

// IsOpen says whether Pod Security lets any pod into a namespace.
func IsOpen(namespace sdk.Object) bool {
	return namespace.String("metadata", "labels", EnforceLabel) == Privileged
}

// IsApplied says whether a namespace is as the owner's grant would leave it.
func (g Grant) IsApplied(namespace sdk.Object, owner string) bool {
	return g.changes(namespace, owner) == nil
}

// changes returns a merge patch of a namespace's metadata, or nil. It never changes someone else's level.
func (g Grant) changes(namespace sdk.Object, owner string) sdk.Object {
	labels, grants := namespace.Object("metadata", "labels"), grantsOf(namespace)
	shared, unlabelled := labels[sharedLabel] != nil && IsOpen(namespace), labels[EnforceLabel] == nil
	key := grantKey(owner)
	delete(grants, key)
	wanted := sdk.Object{EnforceLabel: labels[EnforceLabel], sharedLabel: nil}
	switch {
	case g.Labelled || (!shared && !unlabelled):
		grants = nil
	case g.Whole:
		wanted[EnforceLabel], grants = Privileged, nil
	case g.Pods != "":
		grants[key] = g.Pods
		wanted = sdk.Object{EnforceLabel: Privileged, sharedLabel: "shared"}
	case len(grants) == 0:
		wanted[EnforceLabel] = nil
	default:
		wanted[sharedLabel] = labels[sharedLabel]
	}
	annotations := sdk.Object{}
	for name := range grantsOf(namespace) {
		annotations[name] = nil
	}
	maps.Copy(annotations, grants)
	patch := sdk.Object{}
	for field, values := range map[string]sdk.Object{"labels": wanted, "annotations": annotations} {
		for name, value := range values {
			if namespace.Get("metadata", field, name) != value {
				patch.Set(value, field, name)
			}
		}
	}
	if len(patch) == 0 {
		return nil
	}
	return patch
}

func grantsOf(namespace sdk.Object) sdk.Object {
	grants := namespace.Object("metadata", "annotations").Clone()
	maps.DeleteFunc(grants, func(key string, _ any) bool { return !strings.HasPrefix(key, grantPrefix) })
	return grants
}

func grantKey(owner string) string {
	const longest = 63
	if len(owner) > longest {
		owner = fmt.Sprintf("%.54s-%.8s", owner, sdk.Fingerprint([]byte(owner)))
	}
	return grantPrefix + owner
}

// Namespaces is the part of [sdk.Kube] that a grant is given through.
type Namespaces interface {
	Get(ctx context.Context, ref sdk.Ref) (sdk.Object, error)
	Patch(ctx context.Context, ref sdk.Ref, patch sdk.Patch) (sdk.Object, error)
}

// Give applies a grant, and returns the namespace, which is nil if there is none.
// The grant may depend on the namespace as it is found.
func Give(ctx context.Context, api Namespaces, name, owner string, grant func(sdk.Object) Grant) (sdk.Object, error) {
	for {
		namespace, err := api.Get(ctx, NamespaceRef(name))
		if err != nil {
			return nil, sdk.IgnoreNotFound(err)
		}
		changes := grant(namespace).changes(namespace, owner)
		if changes == nil {
			return namespace, nil
		}
		// Other components change the same namespace.
		changes["resourceVersion"] = namespace.Get("metadata", "resourceVersion")
		body, err := json.Marshal(sdk.Object{"metadata": changes})
		if err != nil {
			return nil, err
		}
		namespace, err = api.Patch(ctx, NamespaceRef(name), sdk.Patch{Type: sdk.MergePatch, Body: body})
		if !errors.Is(err, sdk.ErrConflict) {
			return namespace, err
		}
	}
}

func anyOf(patterns []string) string {
	return strings.Join(slices.Compact(slices.Sorted(slices.Values(patterns))), "|")
}

// Keeping adds the pods that the owner has been granted already, for one that never takes a workload away.
func (g Grant) Keeping(namespace sdk.Object, owner string) Grant {
	both := g.Pods + "|" + grantsOf(namespace).String(grantKey(owner))
	g.Pods = anyOf(strings.FieldsFunc(both, func(r rune) bool { return r == '|' }))
	return g
}

package sdk

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
)

// Kube is the Kubernetes API, with the host's credentials. An object or a kind
// that the API says does not exist is [ErrNotFound].
type Kube interface {
	// Get reads the object that ref names.
	Get(ctx context.Context, ref Ref) (Object, error)
	// List reads the objects that match, sorted by namespace and name. A kind
	// that the API does not serve has none.
	List(ctx context.Context, query Query) ([]Object, error)
	// Check says whether a condition is met.
	Check(ctx context.Context, condition Condition) (Status, error)
	// Apply applies single objects, server-side. Unlike a component's Objects
	// they are neither watched for drift nor pruned.
	Apply(ctx context.Context, objects ...Object) error
	// Patch changes an object, or its subresource, and returns the result.
	Patch(ctx context.Context, ref Ref, patch Patch) (Object, error)
	// Delete starts deleting an object. One that is not there is no error.
	Delete(ctx context.Context, ref Ref, options DeleteOptions) error
	// Evict evicts a pod. A disruption budget's refusal is [ErrConflict].
	Evict(ctx context.Context, namespace, pod string) error
	// Do sends a request to any path of the API, such as a subresource or
	// "/readyz", and returns the body. The host cannot watch what it reads.
	Do(ctx context.Context, request Request) ([]byte, error)
	// Stream opens a WebSocket to a path of the API and carries the bytes of
	// its binary frames, until it is closed or ctx ends.
	Stream(ctx context.Context, path, subprotocol string) (io.ReadWriteCloser, error)
}

// Ref names an object.
type Ref struct {
	// APIVersion and Kind are as in a manifest: "apps/v1" and "DaemonSet".
	APIVersion, Kind string
	// Namespace is empty for a kind that has none. For any other, empty means "default".
	Namespace string
	// Name is the object's metadata.name.
	Name string
}

// NodeRef names a Kubernetes Node.
func NodeRef(name string) Ref { return Ref{APIVersion: "v1", Kind: "Node", Name: name} }

// String returns "DaemonSet kube-system/kube-proxy".
func (r Ref) String() string {
	if r.Namespace == "" {
		return r.Kind + " " + r.Name
	}
	return r.Kind + " " + r.Namespace + "/" + r.Name
}

// Query selects objects of one kind.
type Query struct {
	// APIVersion and Kind are as in a manifest: "apps/v1" and "DaemonSet".
	APIVersion, Kind string
	// Namespace is empty for all of them.
	Namespace string
	// Labels and Fields are selectors in kubectl's syntax.
	Labels, Fields string
}

// Condition is something to wait for on one object. With neither Type nor
// JSONPath, the object must be ready by the rules of its kind: for a workload,
// its pods on this node must really run, in this boot. A status that is older
// than the object's generation never counts.
type Condition struct {
	// Object is what to wait for. It need not exist yet.
	Object Ref
	// Type names an entry of status.conditions.
	Type string
	// JSONPath is in kubectl's syntax: "{.status.phase}".
	JSONPath string
	// Value is what the entry's status or the path must equal. Empty means
	// "True" for an entry, and anything but empty for a path.
	Value string
}

// DaemonSetReady waits for a DaemonSet's pod on this node.
func DaemonSetReady(namespace, name string) Condition {
	return Condition{Object: Ref{APIVersion: "apps/v1", Kind: "DaemonSet", Namespace: namespace, Name: name}}
}

// DeploymentReady waits for a Deployment to be rolled out and serving.
func DeploymentReady(namespace, name string) Condition {
	return Condition{Object: Ref{APIVersion: "apps/v1", Kind: "Deployment", Namespace: namespace, Name: name}}
}

// Patch is a change to part of an object.
type Patch struct {
	// Type defaults to [MergePatch].
	Type PatchType
	// Body is JSON, in the form that Type names.
	Body []byte
	// Subresource is empty, or such as "status", without which a status does not change.
	Subresource string
}

// PatchType is a patch's media type.
type PatchType string

// The patch types.
const (
	MergePatch     PatchType = "application/merge-patch+json"
	StrategicPatch PatchType = "application/strategic-merge-patch+json"
	JSONPatch      PatchType = "application/json-patch+json"
)

// DeleteOptions makes a deletion conditional: on a mismatch it is [ErrConflict].
type DeleteOptions struct {
	// UID and ResourceVersion, where set, must be those of the object.
	UID, ResourceVersion string
}

// Request is a plain request to the API.
type Request struct {
	// Method defaults to GET.
	Method string
	// Path may end in a query.
	Path string
	// Body is JSON.
	Body []byte
}

// OwnNode reads this node's Node object.
func (h *Host) OwnNode(ctx context.Context) (Object, error) {
	self, err := h.Facts.Node(ctx)
	if err != nil {
		return nil, err
	}
	return h.Kube.Get(ctx, NodeRef(self.Name))
}

// MergePatch changes the given fields of an object, as [Object.Merge] does.
func (h *Host) MergePatch(ctx context.Context, ref Ref, change Object) error {
	body, err := json.Marshal(change)
	if err != nil {
		return fmt.Errorf("encode the change to %s: %w", ref, err)
	}
	_, err = h.Kube.Patch(ctx, ref, Patch{Type: MergePatch, Body: body})
	return err
}

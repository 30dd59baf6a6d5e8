// Package nodelabels sets, at a worker's request, the labels and taints that its
// kubelet may not. It refuses those that would make a worker look more privileged.
package nodelabels

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
)

// Request is the labels and taints for one Node.
type Request struct {
	Labels map[string]string `json:"labels,omitempty"`
	Taints []sdk.Taint       `json:"taints,omitempty"`
}

// Wanted lays the board's labels and taints over the contributed ones, and keeps those
// that a kubelet may not set for itself.
func Wanted(contributed json.RawMessage, board sdk.NodeConfig) (Request, error) {
	r := Request{Labels: map[string]string{}}
	if err := json.Unmarshal(contributed, &r); err != nil {
		return r, fmt.Errorf("read the contributions to %s: %w", sdk.NodeMetadata, err)
	}
	labels := map[string]string{}
	maps.Copy(labels, r.Labels)
	maps.Copy(labels, board.Labels)
	maps.DeleteFunc(labels, func(key, _ string) bool { return !under(key, "kubernetes.io") && !under(key, "k8s.io") })
	r.Labels = labels
	for _, taint := range board.Taints {
		r.Taints = append(slices.DeleteFunc(r.Taints, func(t sdk.Taint) bool { return t.ID() == taint.ID() }), taint)
	}
	return r, nil
}

func under(key, domain string) bool {
	prefix, _, found := strings.Cut(key, "/")
	return found && (prefix == domain || strings.HasSuffix(prefix, "."+domain))
}

// permitted separates what a worker may ask for from the keys that it may not.
func (r Request) permitted() (permitted Request, refused []string) {
	const role = "node-role.kubernetes.io/"
	privileged := []string{role + "control-plane", role + "master", role + "etcd"}
	permitted.Labels = map[string]string{}
	for key, value := range r.Labels {
		// Administrators rely on node-restriction labels being out of a node's reach.
		if slices.Contains(privileged, key) || under(key, "node-restriction.kubernetes.io") {
			refused = append(refused, key)
		} else {
			permitted.Labels[key] = value
		}
	}
	for _, taint := range r.Taints {
		// These are the controllers' verdicts on the node.
		if under(taint.Key, "node.kubernetes.io") {
			refused = append(refused, taint.Key)
		} else {
			permitted.Taints = append(permitted.Taints, taint)
		}
	}
	slices.Sort(refused)
	return permitted, refused
}

func taintOf(entry sdk.Object) sdk.Taint {
	return sdk.Taint{Key: entry.String("key"), Value: entry.String("value"), Effect: entry.String("effect")}
}

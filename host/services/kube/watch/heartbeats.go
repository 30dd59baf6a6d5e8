package watch

import (
	"context"
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/host/services/kube/api"
	"keelson.dev/keelson/sdk"
)

// heartbeats tells a kubelet's routine report, which changes only times, from news of its Node. Most Checks
// read a Node, so each report would otherwise repeat them all, and start the plugins that are asleep.
// It has a fingerprint for each Node as of its last event.
type heartbeats map[string]string

// isRoutine reads the Node, since a watch carries only metadata. Whatever it cannot tell is news.
func (h heartbeats) isRoutine(ctx context.Context, conn *api.Conn, event *metav1.ObjectMeta, gone bool) bool {
	before := h[event.Name]
	delete(h, event.Name)
	if gone {
		return false
	}
	node, err := conn.Get(ctx, sdk.NodeRef(event.Name))
	// A later version could hide a change that was undone, and that a reader has seen.
	if err != nil || node.String("metadata", "resourceVersion") != event.ResourceVersion {
		return false
	}
	delete(node.Object("metadata"), "resourceVersion")
	delete(node.Object("metadata"), "managedFields")
	for _, condition := range node.Objects("status", "conditions") {
		delete(condition, "lastHeartbeatTime")
	}
	text, _ := json.Marshal(node) // it came from JSON
	h[event.Name] = sdk.Fingerprint(text)
	return h[event.Name] == before
}

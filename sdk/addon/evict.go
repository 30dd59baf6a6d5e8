package addon

import "keelson.dev/keelson/sdk"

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

// Package roles is the one place where the host decides what a node's role means for its part in the cluster.
package roles

import "keelson.dev/keelson/sdk"

// Duties is what a node of some role does.
type Duties struct {
	// Decides means that the node has an administrator's credentials. It votes on changes to cluster-scoped
	// components, and may apply and remove them. Any other node only checks what was applied.
	Decides bool
	// InQuorum means that the node is a member of the cluster's datastore.
	InQuorum bool
	// TakesPods means that pods which are evicted elsewhere may move to the node.
	TakesPods bool
	// AsksForLabels means that the applier sets the labels and taints that the node's kubelet may not.
	AsksForLabels bool
}

// Of returns the duties of a role.
func Of(role sdk.Role) Duties {
	switch role {
	case sdk.ControlPlane:
		return Duties{Decides: true, InQuorum: true, TakesPods: true}
	case sdk.Witness:
		return Duties{InQuorum: true}
	case sdk.Worker:
		return Duties{TakesPods: true, AsksForLabels: true}
	}
	// An unknown role gets no rights, and is assumed to matter to the quorum.
	return Duties{InQuorum: true, TakesPods: true}
}

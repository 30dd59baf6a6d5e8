// Package coreaddons has the components that give every cluster its DNS and Services: CoreDNS, kube-proxy,
// the resolv.conf that pods inherit, and a look-up that proves them.
package coreaddons

import (
	"cmp"
	"net/netip"
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

// anyNode stands for a node's address in declared objects. Nodes compare those,
// so they contain every shared setting and nothing of one node's.
func anyNode() netip.Addr { return netip.MustParseAddr("192.0.2.1") }

// markVersion keeps nodes with an older image from taking a workload back to it.
func markVersion(workload sdk.Object, image string) {
	_, tag := addon.SplitImage(image)
	if version, err := addon.ParseVersion(tag); err == nil {
		workload.Set(version.String(), "metadata", "annotations", addon.VersionAnnotation)
	}
}

// ofKind returns the first object of a kind from a set that is compiled in.
func ofKind(objects []sdk.Object, kind string) sdk.Object {
	return objects[slices.IndexFunc(objects, func(o sdk.Object) bool { return o.Ref().Kind == kind })]
}

// API is how the cluster's own add-ons reach the API without its Service.
type API struct {
	Cluster sdk.ClusterConfig
	// Port is this node's API server's, for a board that sets no endpoint.
	Port uint16
	// Name, if set, is what its certificate says in place of the node's address.
	Name string
}

// Endpoint returns the board's endpoint, or else that of the node at this address.
func (a API) Endpoint(node netip.Addr) string {
	return cmp.Or(a.Cluster.Endpoint, netip.AddrPortFrom(node, a.Port).String())
}

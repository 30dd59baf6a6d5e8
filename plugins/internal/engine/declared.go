package engine

import (
	"net/netip"
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

// anyNode stands for a node's address in declared objects. Nodes compare those,
// so they hold every shared setting and nothing of one node's.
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

package skew

import (
	"context"
	"maps"
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/kubeobject"
)

// ControlPlane is a node's API server, controller manager and scheduler, as their mirror pods show them.
type ControlPlane struct {
	Node string
	// Version is the oldest among them.
	Version addon.Version
	// Ready means that all three are. Until then an upgrade to Version may be undone.
	Ready bool
}

// SureMinor is the minor version that the node will not go back from.
func (c ControlPlane) SureMinor() int {
	if c.Ready {
		return c.Version.Minor
	}
	return c.Version.Minor - 1
}

// String follows "while".
func (c ControlPlane) String() string {
	text := "node " + c.Node + " runs " + c.Version.String()
	if !c.Ready {
		text += " and its control plane is not ready"
	}
	return text
}

// OtherControlPlanes lists those of all nodes but this one, by name.
func OtherControlPlanes(ctx context.Context, host *sdk.Host) ([]ControlPlane, error) {
	own, err := host.Facts.Node(ctx)
	if err != nil {
		return nil, err
	}
	pods, err := host.Kube.List(ctx,
		sdk.Query{APIVersion: "v1", Kind: "Pod", Namespace: kubeobject.SystemNamespace, Labels: "tier=control-plane"})
	programs := []string{"kube-apiserver", "kube-controller-manager", "kube-scheduler"}
	oldest, ready := map[string]addon.Version{}, map[string]int{}
	for _, pod := range pods {
		node := pod.String("spec", "nodeName")
		for _, container := range manifest.Containers(pod) {
			_, tag := addon.SplitImage(container.String("image"))
			version, unnumbered := addon.ParseVersion(tag)
			if node == own.Name || !slices.Contains(programs, container.String("name")) {
				continue
			}
			if known, found := oldest[node]; unnumbered == nil && (!found || version.Compare(known) < 0) {
				oldest[node] = version
			}
			if pod.Condition("Ready").String("status") == "True" {
				ready[node]++
			}
		}
	}
	var all []ControlPlane
	for _, node := range slices.Sorted(maps.Keys(oldest)) {
		all = append(all, ControlPlane{Node: node, Version: oldest[node], Ready: ready[node] >= len(programs)})
	}
	return all, err
}

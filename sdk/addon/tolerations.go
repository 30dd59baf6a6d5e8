package addon

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
)

const (
	controlPlaneTaint = "node-role.kubernetes.io/control-plane"
	cordonTaint       = "node.kubernetes.io/unschedulable"
)

// Site is what decides where an add-on's pods can run.
type Site struct {
	// Size is the [ClusterSize].
	Size int
	// Taints are those of the nodes that carry workloads, if each of them has
	// one. They have no values.
	Taints []sdk.Taint
}

// ObserveSite reads the cluster's nodes. Call it in Render.
func ObserveSite(ctx context.Context, host *sdk.Host) (Site, error) {
	size, err := ClusterSize(ctx, host)
	if err != nil {
		return Site{}, err
	}
	nodes, err := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "Node"})
	if err != nil {
		return Site{}, fmt.Errorf("read the nodes' taints: %w", err)
	}
	var all []sdk.Taint
	for _, node := range nodes {
		if node.String("metadata", "labels", RoleLabel) == string(sdk.Witness) {
			continue
		}
		taints := lastingTaints(node)
		if len(taints) == 0 {
			return Site{Size: size}, nil
		}
		all = append(all, taints...)
	}
	slices.SortFunc(all, func(a, b sdk.Taint) int { return strings.Compare(a.ID(), b.ID()) })
	return Site{Size: size, Taints: slices.Compact(all)}, nil
}

// lastingTaints leaves out the taints of a passing state, and those that repel no pod.
func lastingTaints(node sdk.Object) []sdk.Taint {
	var taints []sdk.Taint
	for _, taint := range node.Objects("spec", "taints") {
		key, effect := taint.String("key"), taint.String("effect")
		if effect != "PreferNoSchedule" && key != sdk.SkewTaint && !strings.HasPrefix(key, "node.kubernetes.io/") {
			taints = append(taints, sdk.Taint{Key: key, Effect: effect})
		}
	}
	return taints
}

// JobTolerations are for pods that do a user's work, such as an import. There
// are none while some node has no taint.
func (s Site) JobTolerations() []sdk.Object { return tolerations(s.Taints) }

// ServiceTolerations are for an add-on's operator, controllers and webhooks.
// They may run on a control plane, on tainted nodes if there are no others, and
// on a lone node through its cordon. With peers a drain has to move them.
func (s Site) ServiceTolerations() []sdk.Object {
	taints := slices.Clone(s.Taints)
	if controlPlane := (sdk.Taint{Key: controlPlaneTaint, Effect: "NoSchedule"}); !slices.Contains(taints, controlPlane) {
		taints = append(taints, controlPlane)
	}
	if s.Size <= 1 {
		taints = append(taints, sdk.Taint{Key: cordonTaint, Effect: "NoSchedule"})
	}
	return tolerations(taints)
}

// Place lets a workload run wherever [Site.ServiceTolerations] do, and keeps it
// off a witness, in place.
func (s Site) Place(workload sdk.Object) {
	KeepOffWitness(workload)
	pod := manifest.PodSpec(workload)
	pod["tolerations"] = append(pod.Objects("tolerations"), s.ServiceTolerations()...)
}

func tolerations(taints []sdk.Taint) []sdk.Object {
	var all []sdk.Object
	for _, taint := range taints {
		all = append(all, sdk.Object{"key": taint.Key, "operator": "Exists", "effect": taint.Effect})
	}
	return all
}

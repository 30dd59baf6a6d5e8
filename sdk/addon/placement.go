package addon

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/private/wellknown"
	"keelson.dev/keelson/sdk/private/wellknown/nodetaint"
)

// WorkloadRoles are the roles that carry workloads, for [sdk.Component.Roles].
func WorkloadRoles() []sdk.Role { return []sdk.Role{sdk.ControlPlane, sdk.Worker} }

// OffWitness returns an affinity that keeps pods off a witness.
func OffWitness() sdk.Object {
	spec := sdk.Object{}
	keepOffWitness(spec)
	return spec.Object("affinity")
}

// KeepOffWitness adds [OffWitness] to a workload's own affinity, in place.
func KeepOffWitness(workload sdk.Object) { keepOffWitness(manifest.PodSpec(workload)) }

func keepOffWitness(podSpec sdk.Object) {
	path := []string{"affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms"}
	terms := podSpec.Objects(path...)
	if len(terms) == 0 {
		terms = []sdk.Object{{}}
	}
	// The terms are alternatives, so each must say it.
	for _, term := range terms {
		term["matchExpressions"] = append(term.Objects("matchExpressions"),
			sdk.Object{"key": sdk.RoleLabel, "operator": "NotIn", "values": []any{string(sdk.Witness)}})
	}
	podSpec.Set(terms, path...)
}

const (
	controlPlaneTaint = "node-role.kubernetes.io/control-plane"
	cordonTaint       = "node.kubernetes.io/unschedulable"
)

// Site is what decides where an add-on's pods can run.
type Site struct {
	// Size counts the nodes that run workloads, and is at least 1.
	Size int
	// Taints are those of the nodes that run workloads, without their values. It is empty if any such node has no
	// taint.
	Taints []sdk.Taint
}

// ObserveSite reads the cluster's nodes. Call it in Render.
func ObserveSite(ctx context.Context, host *sdk.Host) (Site, error) {
	members, err := host.Facts.Cluster(ctx)
	if err != nil {
		return Site{}, fmt.Errorf("count the cluster's nodes: %w", err)
	}
	size := max(1, members.Size())
	nodes, err := host.Kube.List(ctx, sdk.Query{APIVersion: "v1", Kind: "Node"})
	if err != nil {
		return Site{}, fmt.Errorf("read the nodes' taints: %w", err)
	}
	var all []sdk.Taint
	for _, node := range nodes {
		if node.String("metadata", "labels", sdk.RoleLabel) == string(sdk.Witness) {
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

// lastingTaints leaves out the taints of a temporary state, and those that keep no pod away.
func lastingTaints(node sdk.Object) []sdk.Taint {
	var taints []sdk.Taint
	for _, taint := range node.Objects("spec", "taints") {
		key, effect := taint.String("key"), taint.String("effect")
		if effect != "PreferNoSchedule" && key != wellknown.SkewTaint && !nodetaint.Passing(key) {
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
// on a single node through its cordon. With peers a drain has to move them.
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

// AbsentPeer returns the name of another node that runs workloads and is not Ready, or "". Operators report
// themselves degraded because of its pods, although this node works.
func AbsentPeer(ctx context.Context, host *sdk.Host) (string, error) {
	self, err := host.Facts.Node(ctx)
	if err != nil {
		return "", err
	}
	members, err := host.Facts.Cluster(ctx)
	for _, member := range members {
		if !member.Ready && member.Role != sdk.Witness && member.Name != self.Name {
			return member.Name, nil
		}
	}
	return "", err
}

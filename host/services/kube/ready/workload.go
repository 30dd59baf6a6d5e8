package ready

import (
	"context"
	"fmt"

	"keelson.dev/keelson/sdk"
)

// replicated goes by the pods, since the controller's count of ready ones
// outlives a reboot. While one replica serves, those on nodes that are down do not count.
func (c *Checker) replicated(ctx context.Context, workload sdk.Object) (sdk.Status, error) {
	want := workload.Int("spec", "replicas")
	if want == 0 {
		return sdk.Ready(), nil
	}
	all, err := c.podsOf(ctx, workload)
	if err != nil {
		return sdk.Status{}, err
	}
	serving := all.count(func(p pod) bool { return p.serving })
	onDownNodes := all.count(func(p pod) bool { return p.nodeDown })
	status := sdk.Ready()
	switch {
	case serving == 0 || serving+onDownNodes < want:
		status = all.waiting(workload, fmt.Sprintf("have its pods ready, %d of %d so far", serving, want))
	case !rolledOut(workload, onDownNodes):
		status = all.waiting(workload, "finish rolling out")
	case all.count(func(p pod) bool { return p.local && !p.serving && !Deleting(p.Object) }) > 0:
		status = all.waiting(workload, "be ready on this node")
	}
	return all.warn(status, workload), nil
}

func rolledOut(workload sdk.Object, onDownNodes int64) bool {
	if workload.String("kind") == "ReplicaSet" || workload.Bool("spec", "paused") || updatesOnDelete(workload) {
		return true
	}
	partition := workload.Int("spec", "updateStrategy", "rollingUpdate", "partition")
	all := max(workload.Int("spec", "replicas"), workload.Int("status", "replicas"))
	return workload.Int("status", "updatedReplicas")+partition+onDownNodes >= all
}

func updatesOnDelete(workload sdk.Object) bool {
	return workload.String("spec", "updateStrategy", "type") == "OnDelete"
}

func (c *Checker) daemonSet(ctx context.Context, set sdk.Object) (sdk.Status, error) {
	self, err := c.self(ctx)
	if err != nil {
		return sdk.Status{}, err
	}
	node, err := c.node(ctx, self.Name)
	if err != nil {
		return sdk.Status{}, err
	}
	if node == nil {
		return sdk.Waiting("node %s to register, so that %s can run on it", self.Name, set.Ref()), nil
	}
	all, err := c.podsOf(ctx, set)
	if err != nil {
		return sdk.Status{}, err
	}
	here := all.where(func(p pod) bool {
		return p.local || (p.node() == "" && affinityAllows(p.Object.Object("spec"), node))
	})
	status := sdk.Ready()
	switch {
	case here.count(func(p pod) bool { return p.serving && current(p, set) }) > 0:
	case here.count(func(p pod) bool { return p.serving }) > 0:
		status = here.waiting(set, "update its pod on this node")
	case len(here) > 0:
		status = here.waiting(set, "be ready on this node")
	case fits(set.Object("spec", "template", "spec"), node):
		status = here.waiting(set, "get a pod on this node")
	}
	return all.warn(status, set), nil
}

// current reports whether a pod is of the DaemonSet's latest template, as its controller would.
func current(p pod, set sdk.Object) bool {
	made := p.String("metadata", "labels", "pod-template-generation")
	allUpdated := set.Int("status", "updatedNumberScheduled") >= max(1, set.Int("status", "desiredNumberScheduled"))
	// After a rollback a pod can match the template under an older generation.
	return updatesOnDelete(set) || allUpdated ||
		made == set.String("metadata", "annotations", "deprecated.daemonset.template.generation")
}

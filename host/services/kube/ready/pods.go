package ready

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"keelson.dev/keelson/sdk"
)

// pods are the unfinished pods of a workload.
type pods []pod

func (c *Checker) podsOf(ctx context.Context, workload sdk.Object) (pods, error) {
	var selector metav1.LabelSelector
	if err := workload.Object("spec", "selector").Decode(&selector); err != nil {
		return nil, err
	}
	labels, err := metav1.LabelSelectorAsSelector(&selector)
	if err != nil {
		return nil, fmt.Errorf("read the selector of %s: %w", workload.Ref(), err)
	}
	query := sdk.Query{APIVersion: "v1", Kind: "Pod", Namespace: workload.Ref().Namespace, Labels: labels.String()}
	objects, err := c.hub.List(ctx, query)
	if err != nil {
		return nil, err
	}
	var all pods
	for _, object := range objects {
		if finished(object) || !belongs(object, workload.Ref()) {
			continue
		}
		p, err := c.assess(ctx, object)
		if err != nil {
			return nil, err
		}
		all = append(all, p)
	}
	return all, nil
}

// belongs leaves out the pods of another workload whose labels overlap.
func belongs(object sdk.Object, workload sdk.Ref) bool {
	kind, name := workload.Kind, workload.Name
	if kind == "Deployment" {
		kind, name = "ReplicaSet", name+"-"+object.String("metadata", "labels", "pod-template-hash")
	}
	return !slices.ContainsFunc(object.Objects("metadata", "ownerReferences"), func(owner sdk.Object) bool {
		const shortened = 240 // a ReplicaSet's name is cut to fit
		return owner.Bool("controller") &&
			(owner.String("kind") != kind || (owner.String("name") != name && len(name) < shortened))
	})
}

func (all pods) where(match func(pod) bool) pods {
	return slices.DeleteFunc(slices.Clone(all), func(p pod) bool { return !match(p) })
}

func (all pods) count(match func(pod) bool) int64 { return int64(len(all.where(match))) }

// problem names one stuck pod, by preference on this node.
func (all pods) problem() string {
	stuckPods := all.where(func(p pod) bool { return !p.serving && p.problem != "" })
	if len(stuckPods) == 0 {
		return ""
	}
	p := stuckPods[max(0, slices.IndexFunc(stuckPods, func(p pod) bool { return p.local }))]
	return "pod " + p.Ref().Name + " " + p.problem
}

// waiting leaves pods' names out of the token: a replaced pod is no progress.
func (all pods) waiting(workload sdk.Object, goal string) sdk.Status {
	problem := bracketed(all.problem())
	if isTrue(workload, "ReplicaFailure") {
		problem = because(workload.Condition("ReplicaFailure"))
	}
	status := sdk.Waiting("%s to %s%s", workload.Ref(), goal, problem)
	var stages []string
	for _, p := range all {
		stages = append(stages, p.stage())
		if p.stale {
			status = status.WithRecheck(staleRecheck)
		}
	}
	slices.Sort(stages)
	updated := workload.Int("status", "updatedReplicas")
	return status.WithProgress(fmt.Sprintf("%s updated=%d [%s]", workload.Ref(), updated, strings.Join(stages, ", ")))
}

// warn adds a warning for each other node on which the workload does not serve.
func (all pods) warn(status sdk.Status, workload sdk.Object) sdk.Status {
	for _, p := range all {
		switch {
		case p.nodeDown:
			status = status.WithWarning("%s has a pod on node %s, which is NotReady or gone", workload.Ref(), p.node())
		case status.Ready && !p.local && !p.serving && p.node() != "" && !Deleting(p.Object):
			status = status.WithWarning("%s is not ready on node %s%s", workload.Ref(), p.node(), bracketed(pods{p}.problem()))
		}
	}
	slices.Sort(status.Warnings)
	status.Warnings = slices.Compact(status.Warnings)
	return status
}

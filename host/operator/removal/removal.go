// Package removal uninstalls components, for "keelson remove". It also lists and deletes what they have left
// in the cluster, for "keelson prune".
package removal

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"keelson.dev/keelson/host/cluster/scope"
	"keelson.dev/keelson/host/daemon/feature"
	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/operator/overrides"
	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/host/scheduler/progress"
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/host/scheduler/stopping"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/host/services/sdkhost"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/lifecycle"
	"keelson.dev/keelson/sdk/private/retry"
)

// pollPeriod paces the calls of a removal, which writes and so is not woken by its reads.
const pollPeriod = 500 * time.Millisecond

// Cluster is the other nodes, which have to give up a cluster-scoped component too.
type Cluster interface {
	// Withdraw is ready when no control-plane node would install the component again.
	Withdraw(ctx context.Context, component string) (sdk.Status, error)
}

// Remover stores a removal as an override before it begins, so that it goes on after a reboot.
type Remover struct {
	feature.Env
	Queue     running.Queue
	Overrides *overrides.Store
	Kube      *kube.Client
	Hosts     *sdkhost.Builder
	Cluster   Cluster
	Stopper   *stopping.Stopper
}

// Register serves the commands, and gives each component that is being removed a task that does so.
// It must come after the feature that gives tasks their usual driver.
func (r Remover) Register(registry *feature.Registry) {
	registry.Plan(r.replaceTasks)
	control.Remove.Handle(registry.Control, running.Queued(r.Queue, r.remove))
	control.RemoveLeftovers.Handle(registry.Control, r.removeLeftovers)
	control.Kept.Handle(registry.Control, r.listKept)
	control.DeleteKept.Handle(registry.Control, r.deleteKept)
}

// remove plans a removal, lets each component refuse it, and records it. The
// scheduler does the rest, in this boot or the next.
func (r Remover) remove(ctx context.Context, request control.Removal) ([]string, error) {
	targets, err := r.Overrides.Pick(ctx, request.Name, (*graph.Node).Live)
	if err != nil {
		return nil, err
	}
	v := r.Running.Latest()
	plan := withDependents(v.Graph, targets)
	if err := checkPlan(v.Graph, plan); err != nil {
		return nil, fmt.Errorf("%s cannot be removed, and nothing has changed: %w", request.Name, err)
	}
	for _, name := range plan {
		if err := r.dryRun(ctx, v, v.Graph.Node(name), request.DeleteData); err != nil {
			return nil, fmt.Errorf("%s cannot be removed, and nothing has changed: %w", name, err)
		}
	}
	if request.PlanOnly {
		return plan, nil
	}
	return plan, r.Overrides.Set(ctx, overrides.Entry{Kind: running.Removing, DeleteData: request.DeleteData}, plan...)
}

func (r Remover) dryRun(ctx context.Context, v *running.View, node *graph.Node, deleteData bool) error {
	if node.Remove == nil || !uninstallsHere(v, node) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, scheduler.CheckTimeout)
	defer cancel()
	_, err := node.Remove(ctx, r.Hosts.For(node), sdk.Removal{DeleteData: deleteData, DryRun: true})
	return err
}

// uninstallsHere is false for a cluster-scoped component that this node only checks.
func uninstallsHere(v *running.View, node *graph.Node) bool {
	return !scope.Shared(v, node) || scope.Duties(v).Decides
}

// withDependents adds the targets' dependents, and puts them first.
func withDependents(g *graph.Graph, targets []string) []string {
	going := slices.Clone(targets)
	for _, name := range targets {
		for _, dependent := range g.Dependents(name) {
			going = append(going, dependent.Name)
		}
	}
	var plan []string
	for _, node := range slices.Backward(g.Nodes) {
		if slices.Contains(going, node.Name) {
			plan = append(plan, node.Name)
		}
	}
	return plan
}

// checkPlan refuses to take the node apart, and to call something removed that
// would only be left unrepaired.
func checkPlan(g *graph.Graph, plan []string) error {
	stays := func(n *graph.Node) bool { return !slices.Contains(plan, n.Name) }
	for _, capability := range []string{sdk.Runtime, sdk.Kubelet, sdk.KubernetesAPI, sdk.PodNetwork, sdk.ClusterDNS} {
		if providers := g.Providers(capability); len(providers) > 0 && !slices.ContainsFunc(providers, stays) {
			return fmt.Errorf("%s would go with it, and leave the node without %s", providers[0].Name, capability)
		}
	}
	if len(plan) > 0 && !slices.ContainsFunc(plan, func(name string) bool { return removable(g.Node(name)) }) {
		return errors.New(`its plugin has no way to undo it: use "keelson pause", or disable the plugin`)
	}
	return nil
}

func removable(n *graph.Node) bool {
	return n.Remove != nil || n.Stop != nil || len(n.Services)+len(n.Contributions) > 0 ||
		lifecycle.HasObjects(n.Component)
}

// untilDone repeats a step until it is ready, and returns its last warnings.
func untilDone(ctx context.Context, step func() (sdk.Status, error)) (warnings []string, _ error) {
	for {
		status, err := step()
		if err != nil || status.Ready {
			return status.Warnings, err
		}
		progress.Report(ctx, status.Message+", to remove it", status.Token())
		if err := retry.Sleep(ctx, pollPeriod); err != nil {
			return nil, err
		}
	}
}

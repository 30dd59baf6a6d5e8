package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/host/scheduler/progress"
	"keelson.dev/keelson/host/services/pods"
	"keelson.dev/keelson/sdk"
)

// stopTimeout gives a pod its usual 30 s to end, and its volume time to detach.
const stopTimeout = 2 * time.Minute

// stopAll calls each component's Stop before a reboot, once no repair can undo it.
func (d *daemon) stopAll(ctx context.Context) {
	v := d.view.Load()
	if v.Snapshot == nil {
		return
	}
	nodes := slices.DeleteFunc(slices.Clone(v.Graph.Nodes), func(n *graph.Node) bool { return !hasStop(n) })
	err := d.setRebooting(ctx, true)
	if err == nil {
		err = d.awaitStopped(ctx, nodes)
	}
	if err != nil {
		progress.Report(ctx, "going on although "+err.Error(), "repair")
	}
	d.callStop(ctx, v, nodes)
}

func hasStop(node *graph.Node) bool { return node.Live() && node.Stop != nil }

// setRebooting suspends or resumes the components that have a Stop.
func (d *daemon) setRebooting(ctx context.Context, rebooting bool) error {
	ctx, cancel := context.WithTimeout(ctx, stopTimeout)
	defer cancel()
	_, err := inLoop(ctx, d.loop, func(ctx context.Context) (none control.None, _ error) {
		if d.view.Load().Snapshot != nil {
			d.loop.rebooting = rebooting
			d.loop.publish(ctx)
		}
		return none, nil
	})
	if err != nil {
		return fmt.Errorf("the host has been busy with another change for %s: %w", stopTimeout, err)
	}
	return nil
}

// callStop takes dependents first. One that fails is reported and passed over.
func (d *daemon) callStop(ctx context.Context, v *view, nodes []*graph.Node) {
	for _, node := range slices.Backward(nodes) {
		if !hasStop(node) {
			continue
		}
		progress.Report(ctx, "stopping "+node.Name, node.Name)
		stopping, cancel := context.WithTimeout(ctx, stopTimeout)
		if err := node.Stop(stopping, component{d, v, node}.host()); err != nil {
			progress.Report(ctx, "going on although "+node.Name+" did not stop: "+err.Error(), node.Name)
		}
		cancel()
	}
}

// takeDown stops the kubelet before the pods, which it would start again, and
// other services after the pods, which may use them.
func (d *daemon) takeDown(ctx context.Context, halt control.Halt) error {
	v, err := d.current(ctx)
	if err != nil {
		return err
	}
	nodes := behindKubelet(v.Graph)
	if err := d.awaitStopped(ctx, nodes); err != nil {
		return err
	}
	d.callStop(ctx, v, nodes)
	kubelets := v.Graph.Providers(sdk.Kubelet)
	if err := d.stopServices(ctx, v, kubelets, nodes); err != nil {
		return err
	}
	if len(v.Graph.Providers(sdk.Runtime)) > 0 {
		err = pods.Stop(ctx, d.Root, halt.Grace)
	}
	rest := slices.DeleteFunc(slices.Clone(nodes), func(n *graph.Node) bool { return slices.Contains(kubelets, n) })
	return errors.Join(err, d.stopServices(ctx, v, rest, nodes))
}

// awaitStopped returns once no Apply is left that could start something again.
func (d *daemon) awaitStopped(ctx context.Context, nodes []*graph.Node) error {
	patience := time.After(stopTimeout)
	for {
		statuses, changed := d.scheduler.Statuses()
		busy := slices.IndexFunc(nodes, func(n *graph.Node) bool { return statuses[n.Name].State != scheduler.Stopped })
		if busy < 0 {
			return nil
		}
		select {
		case <-changed:
		case <-patience:
			return fmt.Errorf("%s has not ended its work in %s", nodes[busy].Name, stopTimeout)
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// stopServices stops those of some nodes, unless a node that is not going uses them too.
func (d *daemon) stopServices(ctx context.Context, v *view, nodes, going []*graph.Node) error {
	var failures []error
	for _, node := range slices.Backward(nodes) {
		for _, service := range node.Services {
			if slices.ContainsFunc(v.Graph.Nodes, func(n *graph.Node) bool {
				return n.Live() && !slices.Contains(going, n) && slices.Contains(n.Services, service)
			}) {
				continue
			}
			progress.Report(ctx, "stopping service "+service, service)
			stopping, cancel := context.WithTimeout(progress.With(ctx, func(string, string) {}), stopTimeout)
			if err := d.Init.Stop(stopping, service); !errors.Is(err, sdk.ErrNotFound) {
				failures = append(failures, err)
			}
			cancel()
		}
	}
	return errors.Join(failures...)
}

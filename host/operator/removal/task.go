package removal

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/host/cluster/scope"
	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/operator/overrides"
	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/host/services/sdkhost"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/lifecycle"
)

// replaceTasks turns the task of each component that is being removed into its removal. Besides what the
// component needs, that waits for all that came after the component and is going too.
func (r Remover) replaceTasks(_ context.Context, v *running.View) {
	going := func(name string) bool { return r.Overrides.Get(name).Kind == running.Removing }
	for _, node := range v.Graph.Nodes {
		task := v.Tasks[node.Name]
		task.Waits = slices.DeleteFunc(task.Waits, func(wait scheduler.Wait) bool { return going(wait.On) })
		if !going(node.Name) {
			continue
		}
		deleteData := r.Overrides.Get(node.Name).DeleteData
		task.Revision = fmt.Sprintf("removal %t %s", deleteData, task.Revision)
		task.Driver = driver{r, v, node, deleteData}
		onNode := func(edge graph.Edge) bool { return edge.On == node.Name }
		for _, other := range v.Graph.Nodes {
			if going(other.Name) && other.Live() && slices.ContainsFunc(other.Edges, onNode) {
				task.Waits = append(task.Waits, scheduler.Wait{On: other.Name})
			}
		}
		if lifecycle.HasObjects(node.Component) {
			for _, provider := range v.Graph.Providers(sdk.KubernetesAPI) {
				task.Waits = append(task.Waits, scheduler.Wait{On: provider.Name})
			}
		}
	}
}

// driver implements [scheduler.Driver] for a component's removal. It is never ready: its end takes the
// component out of the graph.
type driver struct {
	Remover
	view       *running.View
	node       *graph.Node
	deleteData bool
}

func (driver) Check(context.Context) (sdk.Status, error) { return sdk.Waiting("its removal"), nil }

func (d driver) Apply(ctx context.Context) error {
	kept, err := d.uninstall(ctx)
	if err != nil {
		return err
	}
	if err := d.stop(ctx); err != nil {
		return fmt.Errorf("stop it: %w", err)
	}
	return d.recordRemoved(ctx, d.node.Name, running.Removing, kept)
}

// recordRemoved stores what a removal has kept, unless the override has changed meanwhile, as by a resume.
func (r Remover) recordRemoved(ctx context.Context, name string, expected running.Override, kept []string) error {
	return r.Queue.Do(ctx, func(ctx context.Context) error {
		if r.Overrides.Get(name).Kind != expected {
			return nil
		}
		return r.Overrides.Set(ctx, overrides.Entry{Kind: running.Removed, Kept: strings.Join(kept, "; ")}, name)
	})
}

// uninstall returns a sentence for each object that was kept.
func (d driver) uninstall(ctx context.Context) (kept []string, err error) {
	if !uninstallsHere(d.view, d.node) {
		return nil, nil
	}
	shared := scope.Shared(d.view, d.node)
	if shared {
		if _, err := untilDone(ctx, func() (sdk.Status, error) { return d.Cluster.Withdraw(ctx, d.node.Name) }); err != nil {
			return nil, err
		}
	}
	if d.node.Remove != nil {
		_, err := untilDone(ctx, func() (sdk.Status, error) {
			return d.node.Remove(ctx, d.Hosts.For(d.node), sdk.Removal{DeleteData: d.deleteData})
		})
		if err != nil {
			return nil, fmt.Errorf("remove it: %w", err)
		}
	}
	if !lifecycle.HasObjects(d.node.Component) && !shared {
		return nil, nil
	}
	if kept, err = d.removeSet(ctx, sdkhost.ObjectSet(d.view, d.node, d.node.Objects), d.deleteData); err != nil {
		return nil, fmt.Errorf("remove its objects: %w", err)
	}
	return kept, nil
}

// removeSet returns once the set is gone, with a sentence for each object that was kept.
func (r Remover) removeSet(ctx context.Context, set kube.Set, deleteData bool) (kept []string, _ error) {
	return untilDone(ctx, func() (sdk.Status, error) { return r.Kube.RemoveSet(ctx, set, deleteData) })
}

// stop ends what the component runs on this node, but for services that others use.
func (d driver) stop(ctx context.Context) error {
	if d.node.Stop != nil {
		if err := d.node.Stop(ctx, d.Hosts.For(d.node)); err != nil {
			return err
		}
	}
	stays := func(n *graph.Node) bool { return d.view.Overrides[n.Name] != running.Removing }
	going := slices.DeleteFunc(slices.Clone(d.view.Graph.Nodes), stays)
	return d.Stopper.StopServices(ctx, d.view, []*graph.Node{d.node}, going)
}

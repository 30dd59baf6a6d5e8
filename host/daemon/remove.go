package daemon

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/host/scheduler/progress"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/lifecycle"
)

// removalPeriod paces the calls of a removal, which writes and so is not woken
// by its reads.
const removalPeriod = 500 * time.Millisecond

// remove plans a removal, lets each component refuse it, and records it. The
// scheduler does the rest, in this boot or the next.
func (l *loop) remove(ctx context.Context, request control.Removal) ([]string, error) {
	targets, err := l.pick(ctx, request.Name, (*graph.Node).Live)
	if err != nil {
		return nil, err
	}
	v := l.view.Load()
	plan := removalPlan(v.Graph, targets)
	if err := checkPlan(v.Graph, plan); err != nil {
		return nil, fmt.Errorf("%s cannot be removed, and nothing has changed: %w", request.Name, err)
	}
	for _, name := range plan {
		if err := (component{l.daemon, v, v.Graph.Node(name)}).allowsRemoval(ctx, request.DeleteData); err != nil {
			return nil, fmt.Errorf("%s cannot be removed, and nothing has changed: %w", name, err)
		}
	}
	if request.PlanOnly {
		return plan, nil
	}
	return plan, l.setHolds(ctx, plan, hold{Kind: removing, DeleteData: request.DeleteData})
}

func (c component) allowsRemoval(ctx context.Context, deleteData bool) error {
	if c.node.Remove == nil || (c.shared() && c.view.Config.Board.Node.Role != sdk.ControlPlane) {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, scheduler.CheckTimeout)
	defer cancel()
	_, err := c.node.Remove(ctx, c.host(), sdk.Removal{DeleteData: deleteData, DryRun: true})
	return err
}

// removalTask takes a component's place. Besides what the component needs, it
// waits for all that came after the component and is going too.
func (l *loop) removalTask(task scheduler.Task, c component, h hold) scheduler.Task {
	task.Revision = fmt.Sprintf("removal %t %s", h.DeleteData, task.Revision)
	task.Driver = removal{component: c, loop: l, deleteData: h.DeleteData}
	for _, node := range c.view.Graph.Nodes {
		if l.holds[node.Name].Kind == removing && node.Live() &&
			slices.ContainsFunc(node.Edges, func(e graph.Edge) bool { return e.On == task.Name }) {
			task.Waits = append(task.Waits, scheduler.Wait{On: node.Name})
		}
	}
	if lifecycle.HasObjects(c.node.Component) {
		for _, api := range c.view.Graph.Providers(sdk.KubernetesAPI) {
			task.Waits = append(task.Waits, scheduler.Wait{On: api.Name})
		}
	}
	return task
}

// removal drives a component's removal. It is never ready: its end takes the
// component out of the graph.
type removal struct {
	component
	loop       *loop
	deleteData bool
}

func (r removal) uninstall(ctx context.Context) (kept []string, _ error) {
	if turn, err := r.awaitRemovalTurn(ctx); err != nil || !turn {
		return nil, err
	}
	if r.node.Remove != nil {
		err := untilDone(ctx, func() (sdk.Status, error) { return r.node.Remove(ctx, r.host(), sdk.Removal{DeleteData: r.deleteData}) })
		if err != nil {
			return nil, fmt.Errorf("remove it: %w", err)
		}
	}
	if !lifecycle.HasObjects(r.node.Component) && !r.shared() {
		return nil, nil
	}
	kept, err := r.daemon.removeSet(ctx, objectSet(r.component).of(r.node.Objects), r.deleteData)
	if err != nil {
		return nil, fmt.Errorf("remove its objects: %w", err)
	}
	return kept, nil
}

func (r removal) Apply(ctx context.Context) error {
	kept, err := r.uninstall(ctx)
	if err != nil {
		return err
	}
	if err := r.stop(ctx); err != nil {
		return fmt.Errorf("stop it: %w", err)
	}
	_, err = inLoop(ctx, r.loop, func(ctx context.Context) (control.None, error) {
		if r.loop.holds[r.node.Name].Kind != removing {
			return control.None{}, nil // it was resumed meanwhile
		}
		done := hold{Kind: removed, Kept: strings.Join(kept, "; ")}
		return control.None{}, r.loop.setHolds(ctx, []string{r.node.Name}, done)
	})
	return err
}

// stop ends what the component runs on this node, but for services that others use.
func (r removal) stop(ctx context.Context) error {
	if r.node.Stop != nil {
		if err := r.node.Stop(ctx, r.host()); err != nil {
			return err
		}
	}
	going := slices.DeleteFunc(slices.Clone(r.view.Graph.Nodes), func(n *graph.Node) bool { return r.view.holds[n.Name].Kind != removing })
	return r.daemon.stopServices(ctx, r.view, []*graph.Node{r.node}, going)
}

func (removal) Check(context.Context) (sdk.Status, error) { return sdk.Waiting("its removal"), nil }

func untilDone(ctx context.Context, step func() (sdk.Status, error)) error {
	for {
		status, err := step()
		if err != nil || status.Ready {
			return err
		}
		progress.Report(ctx, status.Message+", to remove it", status.Token())
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(removalPeriod):
		}
	}
}

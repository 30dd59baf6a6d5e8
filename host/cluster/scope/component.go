package scope

import (
	"context"
	"fmt"
	"slices"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/host/services/sdkhost"
	"keelson.dev/keelson/host/upgrades/baseline"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/lifecycle"
)

// component is one node of a view's graph.
type component struct {
	*Coordinator
	view *running.View
	node *graph.Node
}

// Apply applies a component. Of a cluster-scoped one, every node starts the services, and the applier does the rest.
func (c *Coordinator) Apply(ctx context.Context, v *running.View, node *graph.Node) error {
	own := component{c, v, node}
	if Shared(v, node) {
		if err := own.applyIfApplier(ctx); err != nil {
			return err
		}
		return lifecycle.Apply(ctx, sdk.Component{Services: node.Services}, c.Hosts.For(node), nil)
	}
	if own.uninstalledNeed(ctx) != "" {
		return nil
	}
	return lifecycle.Apply(ctx, node.Component, c.Hosts.For(node), objectSet{component: own})
}

// applyIfApplier is cancelled if this node loses the Lease. It reads the
// membership afresh, as the host may have joined another cluster.
func (c component) applyIfApplier(ctx context.Context) error {
	own, err := c.position(ctx)
	if err != nil {
		return err
	}
	m, err := c.refresh(ctx)
	if err != nil || !m.leading() {
		return err
	}
	inventory, err := c.Kube.Summary(ctx, c.node.Name, m.self.Role)
	if err != nil || m.decide(c.node.Name, own, inventory).part != applies {
		return err
	}
	c.attempts.noteApply(c.node.Name, own.Stamp)
	ctx, stop := m.during(ctx)
	defer stop()
	set := objectSet{c, own.Stamp}
	err = lifecycle.Apply(ctx, c.node.Component, c.Hosts.For(c.node), set)
	if err != nil || lifecycle.HasObjects(c.node.Component) {
		return err
	}
	return c.Kube.StampSet(ctx, set.of(nil))
}

// Check checks a component. A cluster-scoped one is checked as the cluster has it.
func (c *Coordinator) Check(ctx context.Context, v *running.View, node *graph.Node) (sdk.Status, error) {
	own := component{c, v, node}
	if Shared(v, node) {
		return own.checkShared(ctx)
	}
	if need := own.uninstalledNeed(ctx); need != "" {
		return sdk.Ready().WithWarning("it does not run until %s is installed", need), nil
	}
	return own.checkAsDefined(ctx)
}

func (c component) checkAsDefined(ctx context.Context) (sdk.Status, error) {
	return lifecycle.Check(ctx, c.node.Component, c.Hosts.For(c.node), objectSet{component: c})
}

func (c component) checkShared(ctx context.Context) (status sdk.Status, _ error) {
	own, err := c.position(ctx)
	if err != nil {
		return status, err
	}
	d, err := c.decide(ctx, c.node.Name, own)
	if err != nil {
		return status, err
	}
	c.Baseline.NoteShared(c.node.Name, baseline.Shared{
		Definition: d.inventory.Config + d.inventory.Images,
		Differs:    d.part == differs, Unfinished: d.inventory.Unfinished,
	})
	decided := d.statusWithOutputs()
	switch {
	case d.part == awaits, d.uninstalled():
		return decided, nil
	case d.part == applies:
		status, err = c.checkAsDefined(ctx)
		c.attempts.noteCheck(c.node.Name, own.Stamp, status.Ready && decided.Ready)
	default:
		status, err = c.checkAsApplied(ctx, d)
	}
	if err != nil && !decided.Ready {
		return decided, nil
	}
	return sdk.All(status, decided), err
}

// checkAsApplied checks what another node applied. It never renders the objects: that may depend
// on the node, and need rights that a worker lacks.
func (c component) checkAsApplied(ctx context.Context, d decision) (sdk.Status, error) {
	check := func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
		objects, err := c.Kube.CheckSummary(ctx, d.inventory)
		if err != nil {
			return objects, err
		}
		told := &differingFacts{Facts: host.Facts}
		if d.part == differs {
			host.Facts = told
		}
		own, err := lifecycle.Check(ctx, sdk.Component{ReadyWhen: c.node.ReadyWhen, Check: c.node.Check}, host, nil)
		switch unaware := d.part == differs && !told.asked.Load(); {
		case unaware && err != nil:
			return objects, nil
		case unaware && !own.Ready:
			// It looks for this node's definition, which may never come.
			const warning = "its own check, which does not count while this node differs, finds: %s"
			return objects.WithWarning(warning, own.Message), nil
		case err != nil && objects.Ready:
			return own, err
		case err != nil:
			return objects, nil
		case own.Drifted:
			own.Drifted, own.Message = false, fmt.Sprintf("%s to repair it (%s)", d.applier, own.Message)
		}
		return sdk.All(objects, own), nil
	}
	return lifecycle.Check(ctx, sdk.Component{Services: c.node.Services, Check: check}, c.Hosts.For(c.node), nil)
}

// RunsOtherImages reports whether the cluster may run a component on other images than this node names for it.
func (c *Coordinator) RunsOtherImages(ctx context.Context, v *running.View) bool {
	return slices.ContainsFunc(v.Graph.Nodes, func(node *graph.Node) bool {
		if !node.Live() || !Shared(v, node) {
			return false
		}
		stamp, stampErr := component{c, v, node}.stamp(ctx)
		inventory, err := c.Kube.Summary(ctx, node.Name, v.Config.Board.Node.Role)
		return stampErr != nil || err != nil || (inventory.Images != "" && inventory.Images != stamp.Images)
	})
}

// objectSet keeps a component's objects in the cluster.
type objectSet struct {
	component
	// applied goes into the inventory of a cluster-scoped component, to say which definition the objects are of.
	applied kube.Stamp
}

func (s objectSet) of(objects []sdk.Object) kube.Set {
	set := sdkhost.ObjectSet(s.view, s.node, objects)
	set.Stamp = s.applied
	return set
}

func (s objectSet) Apply(ctx context.Context, objects []sdk.Object) error {
	return s.Kube.ApplySet(ctx, s.of(objects))
}

func (s objectSet) Check(ctx context.Context, objects []sdk.Object) (sdk.Status, error) {
	return s.Kube.CheckSet(ctx, s.of(objects))
}

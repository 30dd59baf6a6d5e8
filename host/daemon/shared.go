package daemon

import (
	"context"
	"fmt"
	"sync/atomic"

	"keelson.dev/keelson/host/cluster"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/lifecycle"
)

// shared says whether the component is kept together with other nodes.
func (c component) shared() bool {
	return c.node.Scope == sdk.ClusterScope && len(c.view.Graph.Providers(sdk.KubernetesAPI)) > 0
}

// applyOwn does the part of an Apply that comes after modules and images.
func (c component) applyOwn(ctx context.Context) error {
	if !c.shared() {
		if c.uninstalledNeed(ctx) != "" {
			return nil
		}
		return lifecycle.Apply(ctx, c.node.Component, c.host(), objectSet(c))
	}
	claim, err := c.claim(ctx)
	if err != nil {
		return err
	}
	set := stampedSet{objectSet(c), claim.Stamp}
	err = c.daemon.cluster.Apply(ctx, c.node.Name, claim, func(ctx context.Context) error {
		if err := lifecycle.Apply(ctx, c.node.Component, c.host(), set); err != nil || lifecycle.HasObjects(c.node.Component) {
			return err
		}
		return c.daemon.kube.StampSet(ctx, set.of(nil))
	})
	if err != nil {
		return err
	}
	return lifecycle.Apply(ctx, c.local(), c.host(), nil)
}

// local is what every node does for itself of a cluster-scoped component.
func (c component) local() sdk.Component { return sdk.Component{Services: c.node.Services} }

func (c component) checkOwn(ctx context.Context) (sdk.Status, error) {
	if !c.shared() {
		if need := c.uninstalledNeed(ctx); need != "" {
			return sdk.Ready().WithWarning("it does not run until %s is installed", need), nil
		}
		return lifecycle.Check(ctx, c.node.Component, c.host(), objectSet(c))
	}
	claim, err := c.claim(ctx)
	if err != nil {
		return sdk.Status{}, err
	}
	standing, err := c.daemon.cluster.Standing(ctx, c.node.Name, claim)
	if err != nil {
		return sdk.Status{}, err
	}
	c.noteShared(standing)
	if standing.Uninstalled() {
		return standing.Status.WithOutput(sdk.OutputUninstalled, "true"), nil
	}
	if version := standing.Record.Version; version != "" {
		standing.Status = standing.Status.WithOutput(sdk.OutputVersion, version)
	}
	var status sdk.Status
	switch standing.Part {
	case cluster.Awaits:
		return standing.Status, nil
	case cluster.Applies:
		status, err = lifecycle.Check(ctx, c.node.Component, c.host(), objectSet(c))
	case cluster.Follows, cluster.Differs:
		status, err = c.follow(ctx, standing)
	}
	if err != nil && !standing.Status.Ready {
		return standing.Status, nil
	}
	return sdk.All(status, standing.Status), err
}

// follow checks what another node applied. It never renders: that may depend
// on the node, and need rights that a worker lacks.
func (c component) follow(ctx context.Context, standing cluster.Standing) (sdk.Status, error) {
	checks := c.local()
	checks.Check = func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
		objects, err := c.daemon.kube.CheckRecord(ctx, standing.Record)
		if err != nil {
			return objects, err
		}
		told := &differing{Facts: host.Facts}
		if standing.Part == cluster.Differs {
			host.Facts = told
		}
		own, err := lifecycle.Check(ctx, sdk.Component{ReadyWhen: c.node.ReadyWhen, Check: c.node.Check}, host, nil)
		switch unaware := standing.Part == cluster.Differs && !told.asked.Load(); {
		case unaware && err != nil:
			return objects, nil
		case unaware && !own.Ready:
			// It looks for this node's definition, which may never come.
			return objects.WithWarning("its own check, which does not count while this node differs, finds: %s", own.Message), nil
		case err != nil && objects.Ready:
			return own, err
		case err != nil:
			return objects, nil
		case own.Drifted:
			own.Drifted, own.Message = false, fmt.Sprintf("%s to repair it (%s)", standing.Applier, own.Message)
		}
		return sdk.All(objects, own), nil
	}
	return lifecycle.Check(ctx, checks, c.host(), nil)
}

// differing answers [sdk.Differs], and notes that the Check has asked.
type differing struct {
	sdk.Facts
	asked atomic.Bool
}

func (d *differing) Output(ctx context.Context, from, key string) (string, error) {
	if from != sdk.Record || key != sdk.OutputDiffers {
		return d.Facts.Output(ctx, from, key)
	}
	d.asked.Store(true)
	return "true", nil
}

// stampedSet records which definition its objects are of.
type stampedSet struct {
	objectSet
	stamp kube.Stamp
}

func (s stampedSet) of(objects []sdk.Object) kube.Set {
	set := s.objectSet.of(objects)
	set.Stamp = s.stamp
	return set
}

func (s stampedSet) Apply(ctx context.Context, objects []sdk.Object) error {
	return s.daemon.kube.ApplySet(ctx, s.of(objects))
}

// awaitRemovalTurn says whether this node is to uninstall the component, and
// first waits until no control-plane node would install it again.
func (c component) awaitRemovalTurn(ctx context.Context) (bool, error) {
	if !c.shared() {
		return true, nil
	}
	if c.view.Config.Board.Node.Role != sdk.ControlPlane {
		return false, nil
	}
	return true, untilDone(ctx, func() (sdk.Status, error) { return c.daemon.cluster.Withdraw(ctx, c.node.Name) })
}

package downtime

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/sdk"
)

// askGuards asks all components at once, and returns every refusal.
func (s *Service) askGuards(ctx context.Context, planned sdk.Disruption) error {
	v, err := s.Running.Current(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, scheduler.CheckTimeout)
	defer cancel()
	refusals := make([]error, len(v.Graph.Nodes))
	var asking sync.WaitGroup
	for i, node := range v.Graph.Nodes {
		asking.Go(func() {
			if refusals[i] = s.askGuard(ctx, node, planned); planned.Action == sdk.Upgrade {
				refusals[i] = s.unlessBroken(ctx, v, node, planned, refusals[i])
			}
		})
	}
	asking.Wait()
	return errors.Join(refusals...)
}

// askGuard treats a Guard that does not answer as one that refuses.
func (s *Service) askGuard(ctx context.Context, node *graph.Node, planned sdk.Disruption) error {
	if node.Name == graph.PluginNode(node.Plugin) {
		return fmt.Errorf("plugin %s cannot be asked about the %s: %s", node.Plugin, planned.Action, node.Fault)
	}
	if node.Guard == nil || node.NotApplicable != "" {
		return nil
	}
	err := node.Guard(ctx, s.Hosts.For(node), planned)
	switch {
	case err == nil:
		return nil
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return fmt.Errorf("%s gave no answer about the %s in %s", node.Name, planned.Action, scheduler.CheckTimeout)
	}
	return fmt.Errorf("%s refuses the %s: %w", node.Name, planned.Action, err)
}

// unlessBroken lets an upgrade go ahead without the answer of a plugin that is too broken to give one, since only
// a new release can replace it. A required plugin may have been guarding workloads, so it takes AllowStop.
func (s *Service) unlessBroken(
	ctx context.Context, v *running.View, node *graph.Node, planned sdk.Disruption, refusal error,
) error {
	neverRan := node.Name == graph.PluginNode(node.Plugin)
	silent := refusal != nil && !neverRan &&
		(errors.Is(ctx.Err(), context.DeadlineExceeded) || v.Plugins[node.Plugin].Process.Fault() != "")
	switch lasts := s.silences.Lasts(node.Name, silent); {
	case !neverRan && !lasts:
		return refusal
	case node.BestEffort || planned.AllowStop:
		s.Log.Warn("the upgrade goes ahead without an answer", "cause", refusal)
		return nil
	}
	return errors.Join(refusal, errors.New("--allow-stop, or an OSUpgrade's allowStop, goes ahead without its answer"))
}

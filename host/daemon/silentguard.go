package daemon

import (
	"context"
	"errors"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/sdk"
)

// guardUnlessMending lets an upgrade past a plugin that is too broken to answer, since only a release
// can replace it. For a required one that takes leave to stop workloads: it may have been guarding some.
func (c component) guardUnlessMending(ctx context.Context, disruption sdk.Disruption) error {
	refusal := c.guard(ctx, disruption)
	if disruption.Action != sdk.Upgrade {
		return refusal
	}
	neverRan := c.node.Name == graph.PluginNode(c.node.Plugin)
	silent := refusal != nil && !neverRan &&
		(errors.Is(ctx.Err(), context.DeadlineExceeded) || c.view.Plugins[c.node.Plugin].Process.Fault() != "")
	switch lasts := c.daemon.silences.Lasts(c.node.Name, silent); {
	case !neverRan && !lasts:
		return refusal
	case c.node.BestEffort || disruption.AllowStop:
		c.daemon.Log.Warn("the upgrade goes ahead without an answer", "cause", refusal)
		return nil
	}
	return errors.Join(refusal, errors.New("--allow-stop, or an OSUpgrade's allowStop, goes ahead without its answer"))
}

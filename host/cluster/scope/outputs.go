package scope

import (
	"context"
	"sync/atomic"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// Outputs are the only way for the host and a plugin to tell each other these things, and are strings on the
// wire. This file translates them, so that no other deals in output keys.

const outputTrue = "true"

// versionState is what the engine says of this node's Kubernetes version.
type versionState struct {
	// behind and skewed are [wellknown.OutputBehind] and [wellknown.OutputSkewed].
	behind, skewed bool
}

func (c *Coordinator) kubernetesVersion(ctx context.Context, v *running.View) versionState {
	outputs := c.Running.Outputs(ctx, v, wellknown.KubernetesVersion)
	return versionState{
		behind: outputs[wellknown.OutputBehind] == outputTrue, skewed: outputs[wellknown.OutputSkewed] == outputTrue,
	}
}

// statusWithOutputs tells other components that the cluster is without this one, or which version it runs.
func (d decision) statusWithOutputs() sdk.Status {
	switch {
	case d.uninstalled():
		return d.status.WithOutput(wellknown.OutputUninstalled, outputTrue)
	case d.inventory.Version != "":
		return d.status.WithOutput(sdk.OutputVersion, d.inventory.Version)
	}
	return d.status
}

// uninstalled reads back what statusWithOutputs has published.
func (c *Coordinator) uninstalled(ctx context.Context, node *graph.Node) bool {
	return node.Scope == sdk.ClusterScope && c.Running.Scheduler.Outputs(ctx, node.Name)[wellknown.OutputUninstalled] != ""
}

// differingFacts makes [sdk.Differs] true, and notes that the Check has asked.
type differingFacts struct {
	sdk.Facts
	asked atomic.Bool
}

func (d *differingFacts) Output(ctx context.Context, from, key string) (string, error) {
	if from != wellknown.Inventory || key != wellknown.OutputDiffers {
		return d.Facts.Output(ctx, from, key)
	}
	d.asked.Store(true)
	return outputTrue, nil
}

// Package components runs each component's Apply and Check for the scheduler. It adds what the host does for
// every component: kernel modules, images, and the log of a service that has crashed.
package components

import (
	"context"
	"errors"
	"fmt"
	"time"

	"keelson.dev/keelson/host/daemon/feature"
	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/host/services/modules"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/wire/trim"
)

// pullPollPeriod samples a pull's progress, for which containerd has no events.
const pullPollPeriod = 2 * time.Second

// Scope does a component's own part of an Apply or a Check, alone or together with the other nodes.
type Scope interface {
	Apply(ctx context.Context, v *running.View, node *graph.Node) error
	Check(ctx context.Context, v *running.View, node *graph.Node) (sdk.Status, error)
}

// Runner is the feature that drives the components.
type Runner struct {
	feature.Env
	Scope    Scope
	Services sdk.Services
	// EnsureImages returns once the container runtime has the component's images.
	EnsureImages func(ctx context.Context, v *running.View, node *graph.Node) error
	// UseKubeconfig is told of the engine's kubeconfig whenever the engine's files are found ready.
	UseKubeconfig func(path string)

	memory trim.Trimmer
}

// Register gives each component's task its driver.
func (r *Runner) Register(registry *feature.Registry) {
	registry.Plan(func(_ context.Context, v *running.View) {
		for _, node := range v.Graph.Nodes {
			v.Tasks[node.Name].Driver = driver{r, v, node}
		}
	})
}

// driver implements [scheduler.Driver] for one component.
type driver struct {
	*Runner
	view *running.View
	node *graph.Node
}

func (d driver) Apply(ctx context.Context) error {
	if err := (modules.Loader{Root: d.Root}).Load(ctx, d.node.Modules); err != nil {
		return err
	}
	if err := d.EnsureImages(ctx, d.view, d.node); err != nil {
		return err
	}
	if err := d.Scope.Apply(ctx, d.view, d.node); err != nil {
		return fmt.Errorf("%w%s", err, d.whyServicesEnded(ctx))
	}
	return nil
}

func (d driver) Check(ctx context.Context) (sdk.Status, error) {
	defer d.memory.Worked()
	// A new view may bring another Check without bringing a new revision.
	d.Running.NoteRead(ctx)
	d.Running.PluginHealth.Note(ctx, d.node.Plugin)
	status, err := d.Scope.Check(ctx, d.view, d.node)
	if err != nil {
		return status, err
	}
	if status.Drifted {
		status.Message += d.whyServicesEnded(ctx)
	}
	if status, err = d.withImages(ctx, status); err != nil || !status.Ready {
		return status, err
	}
	if fault := d.view.Plugins[d.node.Plugin].Process.Fault(); fault != "" {
		return sdk.Status{}, errors.New(fault)
	}
	if path := status.Outputs[sdk.OutputKubeconfig]; path != "" && d.node.Offers(sdk.EngineFiles) {
		d.UseKubeconfig(d.Path(path))
	}
	return status, nil
}

func (d driver) withImages(ctx context.Context, status sdk.Status) (sdk.Status, error) {
	if len(d.node.Images) == 0 {
		return status, nil
	}
	present, err := d.view.Images.Check(ctx, d.node.Images)
	switch {
	case err != nil && status.Ready:
		return sdk.Status{}, fmt.Errorf("look at its images: %w", err)
	case err != nil:
		return status, nil
	case !status.Ready && d.view.Config.Board.Images.Pull:
		pulled := d.view.Images.Pulling(ctx, d.node.Images)
		present = sdk.All(present, status.WithProgress(pulled).WithRecheck(pullPollPeriod))
	}
	return sdk.All(status, present), nil
}

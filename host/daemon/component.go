package daemon

import (
	"context"
	"errors"
	"fmt"
	"time"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/plugins"
	"keelson.dev/keelson/host/scheduler/progress"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/host/services/modules"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/podsecurity"
)

// pullPollPeriod samples a pull's progress, for which containerd has no events.
const pullPollPeriod = 2 * time.Second

// component drives one node of the graph for the scheduler.
type component struct {
	daemon *daemon
	view   *view
	node   *graph.Node
}

func (c component) Apply(ctx context.Context) error {
	if err := (modules.Loader{Root: c.daemon.Root}).Load(ctx, c.node.Modules); err != nil {
		return err
	}
	if len(c.node.Images) > 0 {
		c.yieldToFirstPods(ctx)
		if err := c.view.images.Ensure(ctx, c.node.Images, c.node.Depth); err != nil {
			return err
		}
	}
	if err := c.applyOwn(ctx); err != nil {
		return fmt.Errorf("%w%s", err, c.whyServicesEnded(ctx))
	}
	return nil
}

func (c component) Check(ctx context.Context) (sdk.Status, error) {
	defer c.daemon.memory.Worked()
	// A new view may bring another Check without bringing a new revision.
	c.daemon.viewChanges.Note(ctx, struct{}{})
	c.daemon.pluginHealth.Note(ctx, c.node.Plugin)
	status, err := c.checkOwn(ctx)
	if err != nil {
		return status, err
	}
	if status.Drifted {
		status.Message += c.whyServicesEnded(ctx)
	}
	if status, err = c.withImages(ctx, status); err != nil || !status.Ready {
		return status, err
	}
	if fault := c.view.Plugins[c.node.Plugin].Process.Fault(); fault != "" {
		return sdk.Status{}, errors.New(fault)
	}
	if kubeconfig := status.Outputs[sdk.OutputKubeconfig]; kubeconfig != "" && c.node.Offers(sdk.EngineFiles) {
		c.daemon.kube.Use(c.daemon.path(kubeconfig))
	}
	return status, nil
}

func (c component) withImages(ctx context.Context, status sdk.Status) (sdk.Status, error) {
	if len(c.node.Images) == 0 {
		return status, nil
	}
	present, err := c.view.images.Check(ctx, c.node.Images)
	switch {
	case err != nil && status.Ready:
		return sdk.Status{}, fmt.Errorf("look at its images: %w", err)
	case err != nil:
		return status, nil
	case !status.Ready && c.view.Config.Board.Images.Pull:
		present = sdk.All(present, status.WithProgress(c.view.images.Pulling(ctx, c.node.Images)).WithRecheck(pullPollPeriod))
	}
	return sdk.All(status, present), nil
}

func (c component) host() *sdk.Host {
	d := c.daemon
	return &sdk.Host{
		Root: d.Root, Log: d.Log.Named(c.node.Name),
		Facts: facts{d}, Kube: d.kube.For(c.manager()), Runtime: containers{d}, Services: d.Init,
		Programs: plugins.Programs{Root: d.Root},
		State:    d.state.Plugin(c.node.Plugin), Watch: d.watcher, Power: afterImports{power{d}}, Downtime: downtime{d.downtime, d}, Progress: reporter{},
	}
}

// reporter implements [sdk.Progress].
type reporter struct{}

func (reporter) Report(ctx context.Context, waitingFor, token string) error {
	const longest = 2000 // it goes to the log and to every watcher
	progress.Report(ctx, fmt.Sprintf("%.*s", longest, waitingFor), fmt.Sprintf("%.*s", longest, token))
	return nil
}

func (c component) manager() string { return managerOf(c.node.Plugin) }

func managerOf(plugin string) string { return "keelson-" + plugin }

// objectSet keeps a component's objects in the cluster.
type objectSet component

func (s objectSet) of(objects []sdk.Object) kube.Set {
	gone := func(name string) bool { return s.view.Graph.Node(name) == nil }
	return kube.Set{
		Name: s.node.Name, Manager: component(s).manager(), Objects: objects, Gone: gone,
		PodSecurity: len(s.view.Graph.Providers(podsecurity.Capability)) > 0,
	}
}

func (s objectSet) Apply(ctx context.Context, objects []sdk.Object) error {
	return s.daemon.kube.ApplySet(ctx, s.of(objects))
}

func (s objectSet) Check(ctx context.Context, objects []sdk.Object) (sdk.Status, error) {
	return s.daemon.kube.CheckSet(ctx, s.of(objects))
}

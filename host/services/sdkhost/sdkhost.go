// Package sdkhost puts together the [sdk.Host] that a component's functions are called with.
package sdkhost

import (
	"context"
	"fmt"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/scheduler/progress"
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/host/services/state"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/podsecurity"
)

// Builder makes each component's host.
type Builder struct {
	// Shared has the services that are the same for all components.
	Shared sdk.Host
	Kube   *kube.Client
	State  *state.Store
}

// For returns a new host for a component, with its own logger and its plugin's state and field manager.
func (b *Builder) For(node *graph.Node) *sdk.Host {
	host := b.Shared
	host.Log, host.State = host.Log.Named(node.Name), b.State.Plugin(node.Plugin)
	host.Kube, host.Progress = b.Kube.For(FieldManager(node.Plugin)), reporter{}
	return &host
}

// FieldManager returns the name under which a plugin writes to the Kubernetes API.
func FieldManager(plugin string) string { return "keelson-" + plugin }

// ObjectSet returns the set that keeps these objects of a component in the cluster.
func ObjectSet(v *running.View, node *graph.Node, objects []sdk.Object) kube.Set {
	return kube.Set{
		Name: node.Name, Manager: FieldManager(node.Plugin), Objects: objects,
		Gone: v.Lacks, PodSecurity: v.Has(podsecurity.Capability),
	}
}

// reporter implements [sdk.Progress].
type reporter struct{}

func (reporter) Report(ctx context.Context, waitingFor, token string) error {
	const longest = 2000 // it goes to the log and to every watcher
	progress.Report(ctx, fmt.Sprintf("%.*s", longest, waitingFor), fmt.Sprintf("%.*s", longest, token))
	return nil
}

// Runtime implements [sdk.Containers] through whichever image store the running config has.
type Runtime struct{ State *running.State }

// Version implements [sdk.Containers].
func (r Runtime) Version(ctx context.Context) (string, error) {
	v, err := r.State.Current(ctx)
	if err != nil {
		return "", err
	}
	return v.Images.Version(ctx)
}

// Running implements [sdk.Containers].
func (r Runtime) Running(ctx context.Context, namespace string) ([]sdk.Container, error) {
	v, err := r.State.Current(ctx)
	if err != nil {
		return nil, err
	}
	return v.Images.Running(ctx, namespace)
}

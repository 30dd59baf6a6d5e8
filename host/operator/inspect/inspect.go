// Package inspect serves the commands that look into a running host: "keelson config", "diff" and "kubeconfig".
package inspect

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"time"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/daemon/feature"
	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/host/services/kube/kubeconfig"
	"keelson.dev/keelson/host/services/sdkhost"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/lifecycle"
	"keelson.dev/keelson/sdk/private/wellknown"
)

// Inspector answers those commands. It changes nothing that runs.
type Inspector struct {
	feature.Env
	Kube  *kube.Client
	Hosts *sdkhost.Builder
}

// Register serves the commands on the control socket.
func (i Inspector) Register(registry *feature.Registry) {
	control.Config.Handle(registry.Control, i.values)
	control.Secrets.Handle(registry.Control, i.secrets)
	control.Diff.Handle(registry.Control, i.diff)
	control.Kubeconfig.Handle(registry.Control, i.kubeconfig)
}

func (i Inspector) values(ctx context.Context, _ control.None) ([]config.Value, error) {
	v, err := i.Running.Current(ctx)
	if err != nil {
		return nil, err
	}
	return v.Config.Values(v.Schemas()), nil
}

func (i Inspector) secrets(ctx context.Context, _ control.None) ([]string, error) {
	v, err := i.Running.Current(ctx)
	if err != nil {
		return nil, err
	}
	return v.Config.Secrets(v.Schemas()), nil
}

// diff says what applying the named components, or all, would change in the cluster.
func (i Inspector) diff(ctx context.Context, name string) ([]control.Difference, error) {
	v, err := i.Running.Current(ctx)
	if err != nil {
		return nil, err
	}
	names, err := v.Pick(name, func(node *graph.Node) bool { return node.Live() && lifecycle.HasObjects(node.Component) })
	if err != nil {
		return nil, err
	}
	differences := []control.Difference{}
	for _, name := range names {
		changes, err := i.changes(ctx, v, v.Graph.Node(name))
		if err != nil {
			return nil, fmt.Errorf("cannot work out what %s would change: %w", name, err)
		}
		if len(changes) > 0 {
			differences = append(differences, control.Difference{Component: name, Changes: changes})
		}
	}
	return differences, nil
}

func (i Inspector) changes(ctx context.Context, v *running.View, node *graph.Node) ([]kube.Change, error) {
	ctx, cancel := context.WithTimeout(ctx, scheduler.CheckTimeout)
	defer cancel()
	objects, err := lifecycle.Objects(ctx, node.Component, i.Hosts.For(node))
	if err != nil {
		return nil, err
	}
	return i.Kube.DiffSet(ctx, sdkhost.ObjectSet(v, node, objects))
}

func (i Inspector) kubeconfig(ctx context.Context, life time.Duration) ([]byte, error) {
	if life < kubeconfig.ShortestLife {
		return nil, fmt.Errorf("--valid must be at least %s", kubeconfig.ShortestLife)
	}
	client := i.Kube.For(feature.FieldManager)
	if path, err := i.Facts.Output(ctx, sdk.EngineFiles, wellknown.OutputAdminKubeconfig); err == nil {
		return kubeconfig.Issue(ctx, client, i.Path(path), life)
	}
	path, err := i.Facts.Output(ctx, sdk.EngineFiles, sdk.OutputKubeconfig)
	if err != nil {
		return nil, fmt.Errorf(`there is no kubeconfig yet: see "keelson why %s"`, sdk.EngineFiles)
	}
	// A worker's only names the kubelet's files. A witness may have an administrator's key in it.
	text, err := os.ReadFile(i.Path(path))
	if bytes.Contains(text, []byte("client-key-data")) {
		return kubeconfig.Issue(ctx, client, i.Path(path), life)
	}
	return text, err
}

package daemon

import (
	"context"
	"fmt"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk/private/lifecycle"
)

// diff says what applying the named components, or all, would change in the cluster.
func (d *daemon) diff(ctx context.Context, name string) ([]control.Difference, error) {
	v, err := d.current(ctx)
	if err != nil {
		return nil, err
	}
	names, err := v.pick(name, func(node *graph.Node) bool { return node.Live() && lifecycle.HasObjects(node.Component) })
	if err != nil {
		return nil, err
	}
	differences := []control.Difference{}
	for _, name := range names {
		changes, err := component{d, v, v.Graph.Node(name)}.diff(ctx)
		if err != nil {
			return nil, fmt.Errorf("cannot tell what %s would change: %w", name, err)
		}
		if len(changes) > 0 {
			differences = append(differences, control.Difference{Component: name, Changes: changes})
		}
	}
	return differences, nil
}

func (c component) diff(ctx context.Context) ([]kube.Change, error) {
	ctx, cancel := context.WithTimeout(ctx, scheduler.CheckTimeout)
	defer cancel()
	objects, err := lifecycle.Objects(ctx, c.node.Component, c.host())
	if err != nil {
		return nil, err
	}
	return c.daemon.kube.DiffSet(ctx, objectSet(c).of(objects))
}

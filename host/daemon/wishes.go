package daemon

import (
	"context"
	"sync"

	"keelson.dev/keelson/host/cluster"
	"keelson.dev/keelson/host/cluster/marks"
	"keelson.dev/keelson/host/cluster/readers"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
)

func (d *daemon) newCoordinator() *cluster.Coordinator {
	return cluster.New(cluster.Options{
		Log: d.Log.Named("cluster"), Kube: d.kube, LeaseDuration: d.LeaseDuration,
		Node: facts{d}.Node, Wishes: d.wishes, Reads: d.reads, Health: d.health,
	})
}

// stamps holds a view's digests by component, since each is slow to make.
type stamps struct{ byName sync.Map }

func (c component) stamp(ctx context.Context) (kube.Stamp, error) {
	digest, err := c.digest()
	if err != nil {
		return kube.Stamp{}, err
	}
	return c.daemon.cluster.Stamp(ctx, digest, c.view.Config.Board.Node.Role)
}

func (c component) digest() (cluster.Digest, error) {
	cached, _ := c.view.stamps.byName.Load(c.node.Name)
	if digest, known := cached.(cluster.Digest); known {
		return digest, nil
	}
	board := c.view.Config.Board
	definition := cluster.Definition{Component: c.node.Component, Cluster: board.Cluster, Schema: c.view.Plugins[c.node.Plugin].Info.Schema}
	// The engine's table holds each node's own credentials.
	if c.node.Plugin != board.Cluster.Engine {
		var err error
		if definition.Table, err = c.view.Config.Table(c.node.Plugin, definition.Schema); err != nil {
			return cluster.Digest{}, err
		}
	}
	digest, err := definition.Digest()
	if err == nil {
		c.view.stamps.byName.Store(c.node.Name, digest)
	}
	return digest, err
}

func (d *daemon) wishes(ctx context.Context) (cluster.Wishes, error) {
	wishes := cluster.Wishes{Components: map[string]cluster.Wish{}}
	v, err := d.current(ctx)
	if err != nil {
		return wishes, err
	}
	for _, node := range v.Graph.Nodes {
		switch c, hold := (component{d, v, node}), v.holds[node.Name].Kind; {
		case !c.shared(), hold == removing, hold == removed:
		case node.NotApplicable != "":
			wishes.Abstains = append(wishes.Abstains, node.Name)
		case node.Live():
			if wishes.Components[node.Name], err = c.wish(ctx); err != nil {
				return wishes, err
			}
		}
	}
	if wishes.Hold, err = d.hold(ctx, v); err != nil {
		return wishes, err
	}
	if board := v.Config.Board.Node; board.Role == sdk.Worker {
		wishes.Marks, err = marks.Wanted(v.Graph.Contributions(sdk.NodeMetadata), board)
		if (facts{d}).outputs(ctx, v, sdk.KubernetesVersion)[sdk.OutputSkewed] == "true" {
			wishes.Marks.Taints = append(wishes.Marks.Taints, sdk.Taint{Key: sdk.SkewTaint, Effect: "NoSchedule"})
		}
	}
	return wishes, err
}

func (c component) wish(ctx context.Context) (cluster.Wish, error) {
	stamp, err := c.stamp(ctx)
	held, _ := c.view.images.Check(ctx, c.node.Images) // what cannot be told is not held, and is followed
	return cluster.Wish{Stamp: stamp, Lacking: !held.Ready, Pulls: c.view.Config.Board.Images.Pull}, err
}

// reads includes what is not applicable here, as it may be on a worker.
func (d *daemon) reads(ctx context.Context) (readers.Needs, error) {
	var needs readers.Needs
	v, err := d.current(ctx)
	if err != nil {
		return needs, err
	}
	for _, node := range v.Graph.Nodes {
		if node.Fault != "" {
			continue
		}
		needs.Rules = append(needs.Rules, node.Reads...)
		for _, condition := range node.ReadyWhen {
			needs.Objects = append(needs.Objects, condition.Object)
		}
		if node.Scope == sdk.ClusterScope {
			needs.Sets = append(needs.Sets, node.Name)
		}
	}
	return needs, nil
}

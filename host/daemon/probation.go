package daemon

import (
	"bytes"
	"context"
	"fmt"
	"reflect"
	"slices"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/sdk"
)

// probation is a boot under a config that has never been ready. A config may
// pass every check and still not apply, as when it changes what the cluster was
// founded with. The zero value is no probation.
type probation struct {
	lastGood *config.Config
	// changed closes when the components are worth another look.
	changed <-chan struct{}
}

func (l *loop) beginProbation(ctx context.Context, cfg *config.Config) {
	lastGood, err := l.lastGood(ctx)
	if err != nil || bytes.Equal(lastGood.Snapshot(), cfg.Snapshot()) {
		return
	}
	// The node may be halfway into or out of a cluster, and must not be turned around.
	if was, is := lastGood.Board.Cluster, cfg.Board.Cluster; was.Engine != is.Engine || was.Endpoint != is.Endpoint {
		return
	}
	l.probation.lastGood = lastGood
	l.judgeProbation(ctx)
}

// judgeProbation falls back if the API is held up by a failure that only a
// change will cure, and that the last good config may not have. Once the API is
// up the node can be mended from afar, and the config stays.
func (l *loop) judgeProbation(ctx context.Context) {
	v := l.view.Load()
	statuses, changed := l.scheduler.Statuses()
	l.probation.changed = changed
	if !slices.ContainsFunc(v.Graph.Providers(sdk.KubernetesAPI), func(api *graph.Node) bool { return !statuses[api.Name].State.Satisfies() }) {
		l.probation = probation{}
		return
	}
	for _, node := range v.Graph.Nodes {
		status := statuses[node.Name]
		if status.State != scheduler.Retrying || !status.Permanent || !v.holdsUpAPI(node) || v.sameSettings(node.Plugin, l.probation.lastGood) {
			continue
		}
		cause := fmt.Errorf("%s cannot apply it: %s", node.Name, status.Failure)
		l.Log.Error("the config is broken", "cause", cause)
		l.probation = probation{}
		if l.fallback = l.fallBack(ctx, v.Snapshot, cause); l.fallback != nil {
			l.fallback.failed = true
		}
		l.publish(ctx)
		return
	}
}

func (v *view) holdsUpAPI(node *graph.Node) bool {
	return slices.ContainsFunc(append(v.Graph.Dependents(node.Name), node), func(n *graph.Node) bool { return n.Offers(sdk.KubernetesAPI) })
}

// sameSettings says whether a plugin would be told the same under another config.
func (v *view) sameSettings(plugin string, other *config.Config) bool {
	schema := v.Plugins[plugin].Info.Schema
	ours, _ := v.Config.Table(plugin, schema) // the plugin was described with it
	theirs, _ := other.Table(plugin, schema)
	return other.Plugins[plugin].Enabled && bytes.Equal(ours, theirs) && reflect.DeepEqual(v.Config.Board, other.Board)
}

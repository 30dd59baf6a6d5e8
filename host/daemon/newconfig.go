package daemon

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/sdk"
)

const (
	// defaultSettleTime outlasts the replacing of a static pod, and the next Checks after it.
	defaultSettleTime = 2 * time.Minute
	// manyFailures in a row take the scheduler up to half a minute, which no race at boot does.
	manyFailures = 8
)

// newConfig follows a config that has never been ready, until the API is up
// under it. From then on the node can be mended from afar. The zero value follows none.
type newConfig struct {
	config *config.Config
	// live means that programs which were started under the old config may still
	// answer, so that the API has to stay up for a while before it counts.
	live bool
	// fellBack means that the last good config runs, and has yet to do better.
	fellBack bool
	// retry means that the new config's failure may have been a passing one, so
	// that it gets a second try once the API is up. retried means that it has had it.
	retry, retried bool
	// began is when the config that runs was put into effect.
	began, upSince time.Time
	// relapses counts how often the API was up and did not stay so.
	relapses int

	changed <-chan struct{}
	settled <-chan time.Time
}

// followNewConfig is for the config that the catalog is about to put into effect.
func (l *loop) followNewConfig(ctx context.Context, reloaded bool) {
	l.newConfig = newConfig{}
	v := &view{Snapshot: l.catalog.Snapshot(l.holds.absent())}
	lastGood, err := l.lastGood(ctx)
	if err != nil || bytes.Equal(lastGood.Snapshot(), v.Config.Snapshot()) || !v.changesTheWayToAPI(lastGood) {
		return
	}
	// The node may be halfway into or out of a cluster, and must not be turned around.
	if !sameCluster(lastGood.Board.Cluster, v.Config.Board.Cluster) {
		return
	}
	boots := l.boots.All()
	l.newConfig = newConfig{
		config: v.Config, live: reloaded || boots[len(boots)-1].ReadySeconds > 0,
		began: time.Now(), settled: time.After(0),
	}
}

func sameCluster(a, b sdk.ClusterConfig) bool {
	return a.Engine == b.Engine && a.Endpoint == b.Endpoint
}

// wayToAPI lists the API's providers and all that they wait for, each after what it waits for.
func (v *view) wayToAPI() (way []*graph.Node) {
	awaited := map[string]bool{}
	for _, node := range slices.Backward(v.Graph.Nodes) {
		if node.NotApplicable == "" && (awaited[node.Name] || node.Offers(sdk.KubernetesAPI)) {
			way = append(way, node)
			for _, edge := range node.Edges {
				awaited[edge.On] = awaited[edge.On] || !edge.Soft
			}
		}
	}
	slices.Reverse(way)
	return way
}

// changesTheWayToAPI says whether the config could be why the API does not come up.
func (v *view) changesTheWayToAPI(lastGood *config.Config) bool {
	return slices.ContainsFunc(v.wayToAPI(), func(node *graph.Node) bool {
		authors := append(v.Graph.Contributors(node), node.Name)
		return node.Fault != "" || slices.ContainsFunc(authors, func(name string) bool {
			return !v.sameSettings(v.Graph.Node(name).Plugin, lastGood)
		})
	})
}

func (l *loop) judgeNewConfig(ctx context.Context) {
	n, v := &l.newConfig, l.view.Load()
	statuses, changed := l.scheduler.Statuses()
	n.changed, n.settled = changed, nil
	down := slices.DeleteFunc(v.wayToAPI(), func(node *graph.Node) bool {
		return statuses[node.Name].State.Satisfies()
	})
	if len(down) == 0 {
		l.noteAPIUp(ctx)
		return
	}
	if !n.upSince.IsZero() {
		n.upSince = time.Time{}
		n.relapses++
	}
	alone := v.Config.Board.Cluster.Endpoint == ""
	// A trial cannot pass under the last good config, and has its own time limit.
	onTrial, _ := sdk.OnTrial(ctx, facts{l.daemon}) // it fails only while nothing runs
	for _, node := range down {
		status, plugin := statuses[node.Name], v.Plugins[node.Plugin]
		cause, permanent := n.failure(status, alone), status.Permanent
		if node.Fault != "" {
			cause, permanent = node.Fault, plugin.Refused || !plugin.Unsettled()
		}
		if cause != "" && (permanent || !onTrial || n.fellBack) {
			l.giveUpConfig(ctx, v, fmt.Errorf("%s cannot apply it: %s", node.Name, cause), permanent)
			return
		}
	}
}

func (l *loop) noteAPIUp(ctx context.Context) {
	n := &l.newConfig
	if n.upSince.IsZero() {
		n.upSince = time.Now()
	}
	if n.retry {
		l.retryConfig(ctx, n.config)
	} else if !n.live {
		l.newConfig = newConfig{}
	} else if left := cmp.Or(l.SettleTime, defaultSettleTime) - time.Since(n.upSince); left > 0 {
		n.settled = time.After(left)
	} else {
		l.newConfig = newConfig{}
		l.publish(ctx)
	}
}

// failure says why a component will not get ready, if that is plain by now. A
// node with peers may stall only because they are off.
func (n *newConfig) failure(status scheduler.Status, alone bool) string {
	switch {
	case status.State == scheduler.Blocked || status.State == scheduler.Stopped || status.State == scheduler.Paused:
	case n.relapses >= manyFailures:
		return cmp.Or(status.Failure, "it keeps losing readiness")
	case status.FailedAt.After(n.began) &&
		(status.Permanent || status.Failures >= manyFailures || (status.Stalled && alone)):
		return status.Failure
	}
	return ""
}

// giveUpConfig puts the last good config in place of the new one. If that fails
// too, the new one is not to blame, and comes back.
func (l *loop) giveUpConfig(ctx context.Context, v *view, cause error, permanent bool) {
	tried := l.newConfig
	l.newConfig = newConfig{}
	defer l.publish(ctx)
	if tried.fellBack {
		l.Log.Error("the last good config does no better; going back to the one on disk", "cause", cause)
		l.leaveFallback(ctx, tried.config)
		return
	}
	if lastGood, err := l.lastGood(ctx); err == nil {
		cause = fmt.Errorf("%w%s", cause, v.changesSince(lastGood))
	}
	l.Log.Error("the config is broken", "cause", cause)
	if l.fallback = l.fallBack(ctx, v.Snapshot, cause); l.fallback != nil {
		l.fallback.failed = true
		l.newConfig = newConfig{
			config: tried.config, fellBack: true, retry: !permanent && !tried.retried,
			began: time.Now(), settled: time.After(0),
		}
	}
}

// retryConfig tells a bad config from a cause, such as a late mount, that cleared while the last good one ran.
func (l *loop) retryConfig(ctx context.Context, cfg *config.Config) {
	l.Log.Info("the API is up; trying the config on disk once more")
	l.newConfig = newConfig{}
	if l.leaveFallback(ctx, cfg) {
		l.newConfig = newConfig{config: cfg, live: true, retried: true, began: time.Now(), settled: time.After(0)}
	}
	l.publish(ctx)
}

func (l *loop) leaveFallback(ctx context.Context, cfg *config.Config) (left bool) {
	if _, err := l.configure(ctx, cfg); err != nil {
		l.Log.Error("the config on disk cannot run", "cause", err)
		return false
	}
	l.fallback = nil
	return true
}

// changesSince names the first few settings that differ, with their places. It cannot tell hidden values apart.
func (v *view) changesSince(old *config.Config) string {
	const shown = 5
	before := old.Values(v.Schemas())
	var changes []string
	for _, value := range v.Config.Values(v.Schemas()) {
		same := func(was config.Value) bool { return was.Key == value.Key && was.Value == value.Value }
		if value.Source != config.DefaultSource && len(changes) < shown && !slices.ContainsFunc(before, same) {
			changes = append(changes, value.Key+" at "+value.Source)
		}
	}
	if len(changes) == 0 {
		return ""
	}
	return "; it changes " + strings.Join(changes, ", ")
}

// sameSettings says whether a plugin would be told the same under another config.
func (v *view) sameSettings(plugin string, other *config.Config) bool {
	schema := v.Plugins[plugin].Info.Schema
	ours, _ := v.Config.Table(plugin, schema) // the plugin was described with it
	theirs, _ := other.Table(plugin, schema)
	return other.Plugins[plugin].Enabled && bytes.Equal(ours, theirs) && reflect.DeepEqual(v.Config.Board, other.Board)
}

package reload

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
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/sdk"
)

// defaultSettleTime outlasts the replacing of a static pod, and the next Checks after it.
const defaultSettleTime = 2 * time.Minute

// probation follows a config that has never been ready, until the Kubernetes API is up under it.
// From then on the node can be repaired remotely. The zero value follows none.
type probation struct {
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

	// Each of these asks for another look.
	changed <-chan struct{}
	due     <-chan time.Time
}

func (m *Manager) startProbation(p probation) {
	p.began, p.due = time.Now(), time.After(0)
	m.probation = p
}

// beginProbation is for the config that is about to be published. Only one that could keep the API down needs it.
func (m *Manager) beginProbation(ctx context.Context, reloaded bool) {
	m.probation = probation{}
	v := &running.View{Snapshot: m.snapshot()}
	lastGood, err := m.LastGood(ctx)
	if err != nil || bytes.Equal(lastGood.Snapshot(), v.Config.Snapshot()) || !changesPathToAPI(v, lastGood) {
		return
	}
	// The node may be halfway into or out of a cluster, and must not be turned around.
	if !sameCluster(lastGood.Board.Cluster, v.Config.Board.Cluster) {
		return
	}
	all := m.Boots.All()
	m.startProbation(probation{config: v.Config, live: reloaded || all[len(all)-1].ReadySeconds > 0})
}

// changesPathToAPI says whether the config could be why the API does not come up.
func changesPathToAPI(v *running.View, lastGood *config.Config) bool {
	return slices.ContainsFunc(v.PathToAPI(), func(node *graph.Node) bool {
		authors := append(v.Graph.Contributors(node), node.Name)
		return node.Fault != "" || slices.ContainsFunc(authors, func(name string) bool {
			return !sameSettings(v, v.Graph.Node(name).Plugin, lastGood)
		})
	})
}

// sameSettings says whether a plugin would be told the same under another config.
func sameSettings(v *running.View, plugin string, other *config.Config) bool {
	schema := v.Plugins[plugin].Info.Schema
	ours, _ := v.Config.Table(plugin, schema) // the plugin was described with it
	theirs, _ := other.Table(plugin, schema)
	return other.Plugins[plugin].Enabled && bytes.Equal(ours, theirs) && reflect.DeepEqual(v.Config.Board, other.Board)
}

func (m *Manager) checkProbation(ctx context.Context) {
	p := &m.probation
	v, statuses, changed := m.Running.Statuses()
	p.changed, p.due = changed, nil
	down := slices.DeleteFunc(v.PathToAPI(), func(node *graph.Node) bool {
		return statuses[node.Name].State.Satisfies()
	})
	if len(down) == 0 {
		m.noteAPIUp(ctx)
		return
	}
	if !p.upSince.IsZero() {
		p.upSince = time.Time{}
		p.relapses++
	}
	alone := v.Config.Board.Cluster.Endpoint == ""
	// A trial cannot pass under the last good config, and has its own time limit.
	onTrial, _ := sdk.OnTrial(ctx, m.Facts) // it fails only while nothing runs
	for _, node := range down {
		status, plugin := statuses[node.Name], v.Plugins[node.Plugin]
		cause, permanent := p.failure(status, alone), status.Permanent
		if node.Fault != "" {
			cause, permanent = node.Fault, plugin.Refused || !plugin.NeedsRetry()
		}
		if cause != "" && (permanent || !onTrial || p.fellBack) {
			m.giveUp(ctx, v, fmt.Errorf("%s cannot apply it: %s", node.Name, cause), permanent)
			return
		}
	}
}

func (m *Manager) noteAPIUp(ctx context.Context) {
	p := &m.probation
	if p.upSince.IsZero() {
		p.upSince = time.Now()
	}
	switch left := cmp.Or(m.SettleTime, defaultSettleTime) - time.Since(p.upSince); {
	case p.retry:
		m.tryAgain(ctx, p.config)
	case !p.live:
		m.probation = probation{}
	case left > 0:
		p.due = time.After(left)
	default:
		m.probation = probation{}
		m.Publish(ctx)
	}
}

// failure says why a component will not get ready, if that is plain by now. A
// node with peers may stall only because they are off.
func (p *probation) failure(status scheduler.Status, alone bool) string {
	switch {
	case status.State == scheduler.Blocked || status.State == scheduler.Stopped || status.State == scheduler.Paused:
	case p.relapses >= running.ManyFailures:
		return cmp.Or(status.Failure, "it keeps losing readiness")
	case status.FailedAt.After(p.began) &&
		(status.Permanent || status.Failures >= running.ManyFailures || (status.Stalled && alone)):
		return status.Failure
	}
	return ""
}

// giveUp puts the last good config in place of the new one. If that fails
// too, the new one is not to blame, and comes back.
func (m *Manager) giveUp(ctx context.Context, v *running.View, cause error, permanent bool) {
	tried := m.probation
	m.probation = probation{}
	defer m.Publish(ctx)
	if tried.fellBack {
		m.Log.Error("the last good config does no better; going back to the one on disk", "cause", cause)
		m.endFallback(ctx, tried.config)
		return
	}
	if lastGood, err := m.LastGood(ctx); err == nil {
		cause = fmt.Errorf("%w%s", cause, changesSince(v, lastGood))
	}
	m.Log.Error("the config is broken", "cause", cause)
	if m.fallback = m.fallBack(ctx, v.Snapshot, cause); m.fallback != nil {
		m.fallback.Failed = true
		m.startProbation(probation{config: tried.config, fellBack: true, retry: !permanent && !tried.retried})
	}
}

// tryAgain tells a bad config from a cause, such as a late mount, that cleared while the last good one ran.
func (m *Manager) tryAgain(ctx context.Context, cfg *config.Config) {
	m.Log.Info("the API is up; trying the config on disk once more")
	m.probation = probation{}
	if m.endFallback(ctx, cfg) {
		m.startProbation(probation{config: cfg, live: true, retried: true})
	}
	m.Publish(ctx)
}

func (m *Manager) endFallback(ctx context.Context, cfg *config.Config) (ended bool) {
	if _, err := m.configure(ctx, cfg); err != nil {
		m.Log.Error("the config on disk cannot run", "cause", err)
		return false
	}
	m.fallback = nil
	return true
}

// changesSince names the first few settings that differ, with their places. It misses a change of a secret.
func changesSince(v *running.View, old *config.Config) string {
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

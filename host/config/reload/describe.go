package reload

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/host/scheduler/running"
)

const (
	// quietTime lets whoever is changing a plugin's files finish. Reading
	// half a folder would prune the other half.
	quietTime = 300 * time.Millisecond
	// maxQuietTime keeps a path that changes all the time from starving the others.
	maxQuietTime = 10 * time.Second
	// askAgainPeriod retries a plugin that could not describe itself.
	askAgainPeriod = 5 * time.Minute
)

// outdated names the plugins that have to describe themselves again when timer fires.
type outdated struct {
	timer *time.Timer

	mu    sync.Mutex
	names map[string]bool
	since time.Time
}

func newOutdated() *outdated {
	return &outdated{timer: time.NewTimer(askAgainPeriod), names: map[string]bool{}}
}

func (o *outdated) add(name string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.names) == 0 {
		o.since = time.Now()
	}
	o.names[name] = true
	o.timer.Reset(min(quietTime, maxQuietTime-time.Since(o.since)))
}

func (o *outdated) take() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	defer clear(o.names)
	return slices.Collect(maps.Keys(o.names))
}

func (o *outdated) askAgainLater() {
	o.mu.Lock()
	defer o.mu.Unlock()
	if len(o.names) == 0 {
		o.timer.Reset(askAgainPeriod)
	}
}

// describeIfOwed asks a plugin again that has come up and has no description. One
// that hung last time waits for the period, since it would block the queue.
func (m *Manager) describeIfOwed(name string) {
	v := m.Running.Latest()
	if v.Snapshot == nil {
		return
	}
	if p := v.Plugins[name]; p != nil && p.NeedsRetry() && p.Process.Fault() == "" && !p.Hung {
		m.outdated.add(name)
	}
}

func (m *Manager) describeAgain(ctx context.Context) {
	names, v := m.outdated.take(), m.Running.Latest()
	if v.Snapshot == nil {
		return
	}
	if len(names) == 0 {
		for name, plugin := range v.Plugins {
			if plugin.NeedsRetry() {
				names = append(names, name)
			}
		}
	}
	for _, name := range names {
		if plugin := v.Plugins[name]; plugin != nil {
			m.watchFiles(ctx, plugin)
		}
	}
	if m.catalog.Describe(ctx, names) || v.Incomplete {
		m.Publish(ctx)
	}
	m.outdated.askAgainLater()
}

// followPlugins arranges for descriptions to be renewed. One that names new
// paths is asked for once more, now with those watched beforehand.
func (m *Manager) followPlugins(old, v *running.View) {
	for name, watches := range m.fileWatches {
		if v.Plugins[name] == nil {
			watches.Close()
			delete(m.fileWatches, name)
		}
	}
	for name, plugin := range v.Plugins {
		var watched []string
		if m.fileWatches[name] != nil && old.Plugins[name] != nil {
			watched = old.Plugins[name].Watched
		}
		if !slices.Equal(watched, plugin.Watched) {
			m.outdated.add(name)
		} else if !plugin.Refused {
			m.describeIfOwed(name) // it may have come up while others were being asked
		}
	}
	m.outdated.askAgainLater()
}

func (m *Manager) watchFiles(ctx context.Context, plugin *catalog.Plugin) {
	watches := reads.NewSet(func() { m.outdated.add(plugin.Name) })
	if err := m.Watcher.Paths(reads.With(ctx, watches), plugin.Watched...); err != nil {
		m.Log.Warn(`changes to a plugin's files need "keelson reload"`, "plugin", plugin.Name, "cause", err)
	}
	m.fileWatches[plugin.Name].Close()
	m.fileWatches[plugin.Name] = watches
}

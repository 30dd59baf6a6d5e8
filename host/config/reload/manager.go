// Package reload turns the config on disk into what runs: at boot, on "keelson reload", and when a plugin's
// files change. It falls back to the last good config if a new one is broken.
package reload

import (
	"context"
	"maps"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/daemon/feature"
	"keelson.dev/keelson/host/operator/boots"
	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/plugins"
	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/host/scheduler/reads"
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/host/services/watch"
	"keelson.dev/keelson/sdk"
)

// Manager owns the plugins' processes and the config that runs, and is the host's [running.Queue].
// Its unexported fields belong to the queue's goroutine, unless they say otherwise.
type Manager struct {
	feature.Env
	Environ []string
	// Signals asks for a reload with each value.
	Signals <-chan os.Signal
	// SettleTime is how long the API must stay up before a reloaded config counts as good. Zero is the default.
	SettleTime time.Duration
	Boots      *boots.Log
	Watcher    *watch.Watcher
	// AtBoot may add to the config on disk, and returns the one to boot with.
	AtBoot func(context.Context, *config.Config) *config.Config

	registry    *feature.Registry
	catalog     *catalog.Catalog
	fallback    *running.Fallback
	probation   probation
	fileWatches map[string]*reads.Set
	// saved belongs to the caller of SaveIfGood.
	saved *config.Config

	// These are safe for concurrent use. busySince is nil while the queue waits for work.
	changes   chan func(context.Context)
	busySince atomic.Pointer[time.Time]
	outdated  *outdated
}

// Register prepares to run plugins, and serves "keelson reload".
func (m *Manager) Register(registry *feature.Registry) (err error) {
	m.registry, m.fileWatches = registry, map[string]*reads.Set{}
	m.changes, m.outdated = make(chan func(context.Context)), newOutdated()
	options := m.pluginOptions(m.Log)
	options.Changed = func(name string) {
		m.Running.PluginHealth.Changed(name)
		m.describeIfOwed(name)
	}
	options.Redescribe = m.outdated.add
	if m.catalog, err = catalog.New(m.Root, options); err != nil {
		return err
	}
	registry.OnClose(m.catalog.Close)
	reload := func(ctx context.Context, _ control.None) ([]string, error) { return m.Reload(ctx) }
	control.Reload.Handle(registry.Control, running.Queued(m, reload))
	return nil
}

func (m *Manager) pluginOptions(log hclog.Logger) plugins.Options {
	return plugins.Options{
		Dir: m.Path(catalog.PluginDir), RunDir: m.Path(sdk.RunDir), Log: log,
		// Only root can be asked to run nothing but root's files.
		Workstation: os.Geteuid() != 0,
	}
}

// Run boots, and then makes every change to what runs, one at a time, until ctx ends.
func (m *Manager) Run(ctx context.Context) {
	m.work(ctx, m.boot)
	for {
		select {
		case <-ctx.Done():
			return
		case change := <-m.changes:
			m.work(ctx, change)
		case <-m.Signals:
			m.work(ctx, func(ctx context.Context) {
				if _, err := m.Reload(ctx); err != nil {
					m.Log.Error("reload refused", "cause", err)
				}
			})
		case <-m.probation.changed:
			m.work(ctx, m.checkProbation)
		case <-m.probation.due:
			m.work(ctx, m.checkProbation)
		case <-m.outdated.timer.C:
			m.work(ctx, m.describeAgain)
		}
	}
}

func (m *Manager) work(ctx context.Context, do func(context.Context)) {
	m.busySince.Store(new(time.Now()))
	defer m.busySince.Store(nil)
	do(ctx)
}

// BusyFor returns how long the change in progress has taken, or zero.
func (m *Manager) BusyFor() time.Duration {
	if since := m.busySince.Load(); since != nil {
		return time.Since(*since)
	}
	return 0
}

// Do implements [running.Queue].
func (m *Manager) Do(ctx context.Context, change func(context.Context) error) error {
	result := make(chan error, 1)
	select {
	case m.changes <- func(ctx context.Context) { result <- change(ctx) }:
		return <-result
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Publish implements [running.Queue].
func (m *Manager) Publish(ctx context.Context) {
	old, v := m.Running.Latest(), running.NewView(m.snapshot())
	v.Fallback, v.OnProbation, v.Warnings = m.fallback, m.probation.live, m.warnings(v.Snapshot)
	for _, plan := range m.registry.Plans {
		plan(ctx, v)
	}
	m.Running.Publish(ctx, v)
	m.followPlugins(old, v)
	for _, published := range m.registry.Published {
		published(old, v)
	}
}

// snapshot builds the graph of what the catalog has now.
func (m *Manager) snapshot() *catalog.Snapshot {
	absent := map[string]string{}
	for _, reasons := range m.registry.Absent {
		maps.Copy(absent, reasons())
	}
	return m.catalog.Snapshot(absent)
}

func (m *Manager) warnings(snapshot *catalog.Snapshot) []string {
	var warnings []string
	if m.fallback != nil {
		warnings = append(warnings, m.fallback.Warning)
	}
	for _, mistake := range snapshot.Mistakes {
		warnings = append(warnings, mistake.Error())
	}
	for _, name := range slices.Sorted(maps.Keys(snapshot.Plugins)) {
		if stale := snapshot.Plugins[name].Stale; stale != "" {
			warnings = append(warnings, "the last good description of plugin "+name+" stays in force: "+stale)
		}
	}
	return warnings
}

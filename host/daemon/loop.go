package daemon

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/host/scheduler/reads"
)

const (
	// settleTime lets whoever is changing a plugin's files finish. Reading
	// half a folder would prune the other half.
	settleTime = 300 * time.Millisecond
	// maxSettleTime keeps a path that never holds still from starving the others.
	maxSettleTime = 10 * time.Second
	// askAgainPeriod retries a plugin that could not describe itself.
	askAgainPeriod = 5 * time.Minute
)

// loop makes every change to what runs, one at a time.
type loop struct {
	*daemon
	catalog *catalog.Catalog
	holds   holds
	// holdsFault says why the holds on disk could not be read.
	holdsFault  error
	engineHold  engineHold
	fallback    *fallback
	newConfig   newConfig
	fileWatches map[string]*reads.Set
	metrics     metricsServer
	requests    chan func(context.Context)
	// rebooting lasts from the first Stop before a reboot until that fails.
	rebooting bool
	// busySince is nil while the loop waits for work.
	busySince atomic.Pointer[time.Time]

	mu sync.Mutex
	// outdated names the plugins to ask again once settled fires.
	outdated      map[string]bool
	outdatedSince time.Time
	settled       *time.Timer
}

func newLoop(d *daemon) *loop {
	return &loop{
		daemon: d, fileWatches: map[string]*reads.Set{}, requests: make(chan func(context.Context)),
		outdated: map[string]bool{}, settled: time.NewTimer(askAgainPeriod),
	}
}

func (l *loop) run(ctx context.Context) {
	defer func() { _ = l.serveMetrics(ctx, "") }() // ending cannot fail
	l.work(ctx, l.boot)
	for {
		select {
		case <-ctx.Done():
			return
		case request := <-l.requests:
			l.work(ctx, request)
		case <-l.Reloads:
			l.work(ctx, func(ctx context.Context) {
				if _, err := l.reload(ctx); err != nil {
					l.Log.Error("reload refused", "cause", err)
				}
			})
		case <-l.newConfig.changed:
			l.work(ctx, l.judgeNewConfig)
		case <-l.newConfig.settled:
			l.work(ctx, l.judgeNewConfig)
		case <-l.settled.C:
			l.work(ctx, l.describeAgain)
		}
	}
}

func (l *loop) work(ctx context.Context, do func(context.Context)) {
	l.busySince.Store(new(time.Now()))
	defer l.busySince.Store(nil)
	do(ctx)
}

// inLoop runs a request between the loop's other work. Once begun it finishes,
// under the host's context, whether or not its caller stays.
func inLoop[Answer any](ctx context.Context, l *loop, request func(context.Context) (Answer, error)) (answer Answer, err error) {
	done := make(chan struct{})
	select {
	case l.requests <- func(ctx context.Context) {
		defer close(done)
		answer, err = request(ctx)
	}:
		<-done
		return answer, err
	case <-ctx.Done():
		return answer, ctx.Err()
	}
}

// pluginChanged asks a plugin again that has come up and owes a description. One
// that hung last time waits for the period, since it would hold up the loop.
func (l *loop) pluginChanged(name string) {
	v := l.view.Load()
	if v.Snapshot == nil {
		return
	}
	if p := v.Plugins[name]; p != nil && p.Unsettled() && p.Process.Fault() == "" && !p.Hung {
		l.markOutdated(name)
	}
}

func (l *loop) markOutdated(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.outdated) == 0 {
		l.outdatedSince = time.Now()
	}
	l.outdated[name] = true
	l.settled.Reset(min(settleTime, maxSettleTime-time.Since(l.outdatedSince)))
}

func (l *loop) describeAgain(ctx context.Context) {
	l.mu.Lock()
	outdated := l.outdated
	l.outdated = map[string]bool{}
	l.mu.Unlock()
	v := l.view.Load()
	if v.Snapshot == nil {
		return
	}
	if len(outdated) == 0 {
		for name, plugin := range v.Plugins {
			if plugin.Unsettled() {
				outdated[name] = true
			}
		}
	}
	for name := range outdated {
		if plugin := v.Plugins[name]; plugin != nil {
			l.watchFiles(ctx, plugin)
		}
	}
	// The address for metrics may only come later in the boot.
	if l.catalog.Describe(ctx, slices.Collect(maps.Keys(outdated))) || l.metrics.address != v.Config.MetricsListen {
		l.publish(ctx)
	}
	l.askAgainLater()
}

// publish puts what the catalog holds into effect.
func (l *loop) publish(ctx context.Context) {
	old := l.view.Load()
	v := &view{Snapshot: l.catalog.Snapshot(l.holds.absent()), holds: l.holds, fallback: l.fallback, images: old.images}
	v.warnings, v.unproven = l.warnings(v.Snapshot), l.newConfig.live
	v.engineHeld = l.engineHold.reason() != ""
	if err := l.serveMetrics(ctx, v.Config.MetricsListen); err != nil {
		v.warnings = append(v.warnings, err.Error())
	}
	if board := v.Config.Board.Images; old.Snapshot == nil || old.Config.Board.Images != board {
		if v.images = l.openImages(board); old.images != nil {
			defer old.images.Close()
		}
	}
	tasks := l.tasks(v)
	l.publishing.Lock()
	l.view.Store(v)
	l.scheduler.Update(ctx, tasks)
	l.publishing.Unlock()
	l.viewChanges.Changed(struct{}{})
	l.followPlugins(old, v)
}

func (l *loop) warnings(snapshot *catalog.Snapshot) []string {
	var warnings []string
	if l.fallback != nil {
		warnings = append(warnings, l.fallback.warning)
	}
	if l.holdsFault != nil {
		warnings = append(warnings, l.holdsFault.Error())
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

// followPlugins arranges for descriptions to be renewed. One that names new
// paths is asked for once more, now with those watched beforehand.
func (l *loop) followPlugins(old, v *view) {
	for name, watches := range l.fileWatches {
		if v.Plugins[name] == nil {
			watches.Close()
			delete(l.fileWatches, name)
		}
	}
	for name, plugin := range v.Plugins {
		var watched []string
		if l.fileWatches[name] != nil && old.Plugins[name] != nil {
			watched = old.Plugins[name].Watched
		}
		if !slices.Equal(watched, plugin.Watched) {
			l.markOutdated(name)
		} else if plugin.Unsettled() && !plugin.Refused {
			l.pluginChanged(name) // it may have come up while others were being asked
		}
	}
	l.askAgainLater()
}

func (l *loop) askAgainLater() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if len(l.outdated) == 0 {
		l.settled.Reset(askAgainPeriod)
	}
}

func (l *loop) watchFiles(ctx context.Context, plugin *catalog.Plugin) {
	watches := reads.NewSet(func() { l.markOutdated(plugin.Name) })
	if err := l.watcher.Paths(reads.With(ctx, watches), plugin.Watched...); err != nil {
		l.Log.Warn(`changes to a plugin's files need "keelson reload"`, "plugin", plugin.Name, "cause", err)
	}
	l.fileWatches[plugin.Name].Close()
	l.fileWatches[plugin.Name] = watches
}

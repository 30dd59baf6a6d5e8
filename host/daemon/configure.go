package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/controlplane"
)

func (l *loop) loadConfig() (*config.Config, error) {
	l.hideDeviceConfig()
	return config.Load(config.Sources{Root: l.Root, Environ: l.Environ})
}

// boot runs the config on disk or, if that is broken, the last one that was
// not. With neither it runs as much as can be trusted, and waits for a reload.
func (l *loop) boot(ctx context.Context) {
	l.loadHolds(ctx)
	l.loadEngineHold(ctx)
	var described *catalog.Snapshot
	cfg, broken := l.loadConfig()
	if broken == nil {
		cfg = l.courier.atBoot(ctx, cfg)
		if _, err := l.configure(ctx, cfg); err != nil {
			l.halt(err)
			return
		}
		described = l.catalog.Snapshot(nil)
		broken = refusal(described)
	}
	if broken != nil {
		l.Log.Error("the config is broken", "cause", broken)
		if l.fallback = l.fallBack(ctx, described, broken); l.fallback == nil && described == nil {
			l.halt(fmt.Errorf("the config is broken: %w", broken))
			return
		}
	}
	if broken == nil {
		l.followNewConfig(ctx, false)
	}
	l.publish(ctx)
}

func (l *loop) halt(cause error) {
	l.Log.Error("nothing runs", "cause", cause)
	l.view.Store(&view{fault: fmt.Sprintf(`nothing runs until you fix this and run "keelson reload": %v`, cause)})
	l.viewChanges.Changed(struct{}{})
}

func (l *loop) configure(ctx context.Context, cfg *config.Config) (changes []string, err error) {
	l.Log.SetLevel(hclog.LevelFromString(cfg.LogLevel))
	wait := catalog.ForAll
	if l.view.Load().Snapshot == nil {
		wait = catalog.ForRequired // nothing runs yet
	}
	started, stopped, err := l.catalog.Configure(ctx, cfg, wait)
	for _, name := range stopped {
		if !slices.Contains(started, name) {
			changes = append(changes, "stopped plugin "+name)
		}
	}
	for _, name := range started {
		verb := "started"
		if slices.Contains(stopped, name) {
			verb = "restarted"
		}
		changes = append(changes, verb+" plugin "+name)
	}
	return changes, err
}

// reload tries the config on processes of its own first, so that a refusal
// leaves what runs untouched.
func (l *loop) reload(ctx context.Context) ([]string, error) {
	cfg, err := l.loadConfig()
	if err == nil {
		err = errors.Join(l.fixedAtFounding(cfg), l.newFaults(ctx, cfg))
	}
	if err != nil {
		return nil, fmt.Errorf("the config is refused, and nothing has changed:\n%w", err)
	}
	before := l.view.Load()
	changes, err := l.configure(ctx, cfg)
	if err != nil {
		return nil, err
	}
	l.fallback = nil
	l.followNewConfig(ctx, true)
	l.publish(ctx)
	changes = append(changes, componentChanges(before, l.view.Load())...)
	l.Log.Info("reloaded", "changes", changes)
	return changes, nil
}

// fixedAtFounding refuses what the engine would. An engine that has never taken
// the running config may be waiting for just this change.
func (l *loop) fixedAtFounding(cfg *config.Config) error {
	v := l.view.Load()
	if v.Snapshot == nil || !sameCluster(v.Config.Board.Cluster, cfg.Board.Cluster) {
		return nil
	}
	statuses, _ := l.scheduler.Statuses()
	taken := func(node *graph.Node) bool { return statuses[node.Name].State.Satisfies() }
	if !slices.ContainsFunc(v.Graph.Providers(sdk.EngineFiles), taken) {
		return nil
	}
	return controlplane.NewFoundation(v.Config.Board.Cluster, "").Allows(controlplane.NewFoundation(cfg.Board.Cluster, ""))
}

// newFaults lets pass what is broken already, or one bad plugin would stand in
// the way of every other change.
func (l *loop) newFaults(ctx context.Context, cfg *config.Config) error {
	proposed, err := l.survey(ctx, cfg)
	if err != nil {
		return err
	}
	running := l.view.Load()
	if running.Snapshot == nil {
		return proposed.Err()
	}
	return errors.Join(proposed.FaultsSince(running.Snapshot)...)
}

// faultsBetween is like newFaults, for a config that need not be running.
func (l *loop) faultsBetween(ctx context.Context, from, to *config.Config) error {
	after, err := l.survey(ctx, to)
	if err != nil || after.Err() == nil {
		return err
	}
	before, err := l.survey(ctx, from)
	if err != nil {
		return err
	}
	return errors.Join(after.FaultsSince(before)...)
}

func (l *loop) survey(ctx context.Context, cfg *config.Config) (*catalog.Snapshot, error) {
	options := l.pluginOptions()
	options.Log = hclog.NewNullLogger()
	return catalog.Survey(ctx, l.Root, cfg, options)
}

func componentChanges(before, after *view) []string {
	var changes []string
	old := map[string]string{}
	if before.Snapshot != nil {
		for _, node := range before.Graph.Nodes {
			old[node.Name] = before.revision(node)
			if after.Graph.Node(node.Name) == nil && node.Live() {
				changes = append(changes, "no longer managing "+node.Name)
			}
		}
	}
	for _, node := range after.Graph.Nodes {
		if node.Live() && old[node.Name] != after.revision(node) {
			changes = append(changes, "applying "+node.Name)
		}
	}
	return changes
}

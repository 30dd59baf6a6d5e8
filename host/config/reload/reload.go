package reload

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/hashicorp/go-hclog"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/controlplane"
)

// Load reads the config on disk. It also keeps local users from a site's
// passwords, whatever mode their files were saved with.
func (m *Manager) Load() (*config.Config, error) {
	dir := m.Path(config.DeviceDir)
	if info, err := os.Stat(dir); err == nil && info.Mode().Perm()&0o077 != 0 {
		if err := os.Chmod(dir, 0o700); err != nil {
			m.Log.Warn("local users may be able to read this device's config", "cause", err)
		}
	}
	return config.Load(config.Sources{Root: m.Root, Environ: m.Environ})
}

// boot runs the config on disk or, if that is broken, the last one that was
// not. With neither it runs as much as can be trusted, and waits for a reload.
func (m *Manager) boot(ctx context.Context) {
	var described *catalog.Snapshot
	cfg, broken := m.Load()
	if broken == nil {
		if _, err := m.configure(ctx, m.AtBoot(ctx, cfg)); err != nil {
			m.runNothing(ctx, err)
			return
		}
		described = m.catalog.Snapshot(nil)
		broken = refusal(described)
	}
	if broken == nil {
		m.beginProbation(ctx, false)
	} else {
		m.Log.Error("the config is broken", "cause", broken)
		if m.fallback = m.fallBack(ctx, described, broken); m.fallback == nil && described == nil {
			m.runNothing(ctx, fmt.Errorf("the config is broken: %w", broken))
			return
		}
	}
	m.Publish(ctx)
}

func (m *Manager) runNothing(ctx context.Context, cause error) {
	m.Log.Error("nothing runs", "cause", cause)
	fault := fmt.Sprintf(`nothing runs until you fix this and run "keelson reload": %v`, cause)
	m.Running.Publish(ctx, &running.View{Fault: fault})
}

// configure starts and stops plugins to suit a config, and says which.
func (m *Manager) configure(ctx context.Context, cfg *config.Config) (changes []string, err error) {
	m.Log.SetLevel(hclog.LevelFromString(cfg.LogLevel))
	wait := catalog.ForAll
	if m.Running.Latest().Snapshot == nil {
		wait = catalog.ForRequired // nothing runs yet
	}
	started, stopped, err := m.catalog.Configure(ctx, cfg, wait)
	for _, name := range stopped {
		if !slices.Contains(started, name) {
			changes = append(changes, "stopped plugin "+name)
		}
	}
	for _, name := range started {
		if slices.Contains(stopped, name) {
			changes = append(changes, "restarted plugin "+name)
		} else {
			changes = append(changes, "started plugin "+name)
		}
	}
	return changes, err
}

// Reload puts the config on disk into effect, and says what changed. It may only be called in the queue.
// It tries the config on processes of its own first, so that a refusal leaves what runs untouched.
func (m *Manager) Reload(ctx context.Context) ([]string, error) {
	cfg, err := m.Load()
	if err == nil {
		err = errors.Join(m.checkImmutableSettings(cfg), m.newFaults(ctx, cfg))
	}
	if err != nil {
		return nil, fmt.Errorf("the config is refused, and nothing has changed:\n%w", err)
	}
	before := m.Running.Latest()
	changes, err := m.configure(ctx, cfg)
	if err != nil {
		return nil, err
	}
	m.fallback = nil
	m.beginProbation(ctx, true)
	m.Publish(ctx)
	changes = append(changes, componentChanges(before, m.Running.Latest())...)
	m.Log.Info("reloaded", "changes", changes)
	return changes, nil
}

// checkImmutableSettings refuses a change of the cluster's settings that the engine would refuse.
// An engine that has never accepted the running config may be waiting for just this change.
func (m *Manager) checkImmutableSettings(cfg *config.Config) error {
	v, statuses, _ := m.Running.Statuses()
	if v.Snapshot == nil || !sameCluster(v.Config.Board.Cluster, cfg.Board.Cluster) {
		return nil
	}
	accepted := func(node *graph.Node) bool { return statuses[node.Name].State.Satisfies() }
	if !slices.ContainsFunc(v.Graph.Providers(sdk.EngineFiles), accepted) {
		return nil
	}
	before := controlplane.NewClusterSettings(v.Config.Board.Cluster, "")
	return before.Allows(controlplane.NewClusterSettings(cfg.Board.Cluster, ""))
}

func sameCluster(a, b sdk.ClusterConfig) bool {
	return a.Engine == b.Engine && a.Endpoint == b.Endpoint
}

// newFaults ignores what is broken already, or one bad plugin would block every other change.
func (m *Manager) newFaults(ctx context.Context, cfg *config.Config) error {
	proposed, err := m.survey(ctx, cfg)
	if err != nil {
		return err
	}
	current := m.Running.Latest().Snapshot
	if current == nil {
		return proposed.Err()
	}
	return errors.Join(proposed.FaultsSince(current)...)
}

// FaultsBetween returns the faults that a config has and an earlier one has not. Neither need be running.
func (m *Manager) FaultsBetween(ctx context.Context, from, to *config.Config) error {
	after, err := m.survey(ctx, to)
	if err != nil || after.Err() == nil {
		return err
	}
	before, err := m.survey(ctx, from)
	if err != nil {
		return err
	}
	return errors.Join(after.FaultsSince(before)...)
}

func (m *Manager) survey(ctx context.Context, cfg *config.Config) (*catalog.Snapshot, error) {
	return catalog.Survey(ctx, m.Root, cfg, m.pluginOptions(hclog.NewNullLogger()))
}

func componentChanges(before, after *running.View) []string {
	var changes []string
	old := map[string]string{}
	if before.Snapshot != nil {
		for _, node := range before.Graph.Nodes {
			old[node.Name] = before.Revision(node)
			if after.Lacks(node.Name) && node.Live() {
				changes = append(changes, "no longer managing "+node.Name)
			}
		}
	}
	for _, node := range after.Graph.Nodes {
		if node.Live() && old[node.Name] != after.Revision(node) {
			changes = append(changes, "applying "+node.Name)
		}
	}
	return changes
}

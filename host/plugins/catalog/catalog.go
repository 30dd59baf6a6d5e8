// Package catalog runs the plugins that a config enables and gathers their
// descriptions into a graph. The running host and "keelson validate" share it,
// so what validates is what boots.
package catalog

import (
	"context"
	"maps"
	"slices"
	"time"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/plugins"
	"keelson.dev/keelson/sdk"
)

// PluginDir is where a device keeps its plugins.
const PluginDir = "/usr/libexec/keelson/plugins"

// Catalog is not safe for concurrent use; its snapshots are.
type Catalog struct {
	root, dir  string
	supervisor *plugins.Supervisor
	config     *config.Config
	installed  []string
	entries    map[string]*Plugin
	// timeout bounds a description, which includes the plugin's start.
	timeout time.Duration
	// late has the descriptions that a boot did not wait for.
	late map[string]<-chan *Plugin
}

// Wait says whose descriptions to wait for.
type Wait int

const (
	// ForAll gives every plugin its full time.
	ForAll Wait = iota
	// ForRequired leaves a slow best-effort plugin to the next [Catalog.Describe] of it.
	ForRequired
)

// New returns a catalog for the device whose "/" is root.
func New(root string, options plugins.Options) (*Catalog, error) {
	supervisor, err := plugins.NewSupervisor(options)
	if err != nil {
		return nil, err
	}
	timeout := max(describeTimeout, options.Timing.Start)
	return &Catalog{
		root: root, dir: options.Dir, supervisor: supervisor, timeout: timeout,
		entries: map[string]*Plugin{}, late: map[string]<-chan *Plugin{},
	}, nil
}

// Close ends the plugins' processes.
func (c *Catalog) Close() { c.supervisor.Close() }

// Configure runs exactly the config's plugins, and has them describe themselves.
// It restarts only those whose file or limits changed, and returns the names of
// all that it started or stopped.
func (c *Catalog) Configure(ctx context.Context, cfg *config.Config, wait Wait) (started, stopped []string, err error) {
	installed, err := plugins.Discover(c.dir)
	if err != nil {
		return nil, nil, err
	}
	c.collectLate(slices.Collect(maps.Keys(c.late)))
	c.config, c.installed = cfg, installed
	for _, name := range slices.Sorted(maps.Keys(c.entries)) {
		if entry := c.entries[name]; !c.keeps(entry) {
			if entry.Process != nil {
				entry.Process.Stop()
				stopped = append(stopped, name)
			}
			delete(c.entries, name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(cfg.Plugins)) {
		if cfg.Plugins[name].Enabled && c.entries[name] == nil {
			if c.entries[name] = c.start(name); c.entries[name].Process != nil {
				started = append(started, name)
			}
		}
	}
	c.askAll(ctx, slices.Collect(maps.Keys(c.entries)), wait)
	return started, stopped, nil
}

func (c *Catalog) keeps(entry *Plugin) bool {
	return c.config.Plugins[entry.Name].Enabled && slices.Contains(c.installed, entry.Name) &&
		entry.Process != nil && entry.limits == c.limits(entry.Name) && !entry.Process.Outdated()
}

func (c *Catalog) limits(name string) plugins.Limits {
	table := c.config.Plugins[name]
	return plugins.Limits{SHA256: table.SHA256, Memory: table.MemoryLimit}
}

func (c *Catalog) start(name string) *Plugin {
	entry := &Plugin{Name: name, limits: c.limits(name)}
	if slices.Contains(c.installed, name) {
		entry.Process = c.supervisor.Start(name, entry.limits)
	}
	return entry
}

// Describe asks the named plugins again, all at once. It returns false if they
// all just failed as they had before.
func (c *Catalog) Describe(ctx context.Context, names []string) (changed bool) {
	before := maps.Clone(c.entries)
	c.askAll(ctx, c.collectLate(names), ForAll)
	return slices.ContainsFunc(names, func(name string) bool {
		old, now := before[name], c.entries[name]
		return old != nil && (now.Fault+now.Stale == "" || now.Fault != old.Fault || now.Stale != old.Stale ||
			now.Hung != old.Hung || !slices.Equal(now.Watched, old.Watched))
	})
}

// describeTimeout is how long a required plugin can delay the boot. The graph has to
// wait for it, because it may want to come before the kubelet.
const describeTimeout = 20 * time.Second

// Plugin is an enabled plugin and its latest description.
type Plugin struct {
	Name string
	// Process is nil for a plugin that is not installed.
	Process    *plugins.Process
	Info       sdk.Info
	Components []sdk.Component
	// Watched lists the device paths that the description depends on.
	Watched []string
	// Inputs identifies the process and config behind the description.
	Inputs string
	// Fault says why there is no description.
	Fault string
	// Refused means that the fault lies with the config, not with the process.
	Refused bool
	// Hung means that it has run out of time twice in a row. Once can be a busy boot.
	Hung bool
	// Stale says why the description could not be renewed, and is kept as it was.
	Stale string

	limits plugins.Limits
	slow   bool
}

// NeedsRetry says whether asking again, with the same config, may help.
func (p *Plugin) NeedsRetry() bool { return p.Stale != "" || (p.Fault != "" && p.Process != nil) }

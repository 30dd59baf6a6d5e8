package catalog

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/sdk"
)

// The limits of a component that declares none. The stall outlasts the
// kubelet's longest pause between two starts of a container.
const (
	defaultStall     = 6 * time.Minute
	stallsPerCeiling = 10
)

// Snapshot is the catalog at one moment. It does not change.
type Snapshot struct {
	Config  *config.Config
	Plugins map[string]*Plugin
	Graph   *graph.Graph
	// Mistakes are in the config, but stop no component.
	Mistakes []error
}

// Snapshot builds the graph. Components that are absent, by name and with the
// reason, count as not applicable.
func (c *Catalog) Snapshot(absent map[string]string) *Snapshot {
	s := &Snapshot{Config: c.config, Plugins: maps.Clone(c.entries)}
	var descriptions []graph.Description
	for _, name := range slices.Sorted(maps.Keys(c.entries)) {
		entry := c.entries[name]
		components := slices.Clone(entry.Components)
		for i := range components {
			c.override(&components[i], absent)
		}
		descriptions = append(descriptions, graph.Description{
			Plugin: entry.Name, Components: components, Fault: entry.Fault,
			BestEffort: !c.config.Plugins[name].Required, Core: c.isCore(entry),
		})
	}
	s.Graph = graph.Build(descriptions, c.config.Board.Node.Role, c.config.Ports().Contribution())
	if !s.hasBrokenPlugin() {
		s.Mistakes = slices.Concat(s.unknownComponents(), s.checkEngine(), c.unreadFolders())
	}
	return s
}

// isCore is true of the engine, and of a plugin that brings a required runtime.
func (c *Catalog) isCore(p *Plugin) bool {
	isRuntime := func(c sdk.Component) bool { return !c.BestEffort && slices.Contains(c.Provides, sdk.Runtime) }
	return c.config.Plugins[p.Name].Required &&
		(p.Name == c.config.Board.Cluster.Engine || slices.ContainsFunc(p.Components, isRuntime))
}

// WaitLimit is how long a best-effort component may delay another: its stall
// limit, which only the board can raise above the default.
func (s *Snapshot) WaitLimit(name string) time.Duration {
	return cmp.Or(s.Config.Components[name].Stall, min(s.Graph.Node(name).Stall, defaultStall))
}

func (c *Catalog) override(component *sdk.Component, absent map[string]string) {
	board := c.config.Components[component.Name]
	component.Stall = cmp.Or(board.Stall, max(component.Stall, 0), defaultStall)
	ceiling := cmp.Or(component.Ceiling, stallsPerCeiling*component.Stall)
	component.Ceiling = cmp.Or(board.Ceiling, max(ceiling, component.Stall))
	component.NotApplicable = cmp.Or(absent[component.Name], component.NotApplicable)
}

// Schemas returns each described plugin's JSON Schema.
func (s *Snapshot) Schemas() map[string]json.RawMessage {
	schemas := map[string]json.RawMessage{}
	for name, plugin := range s.Plugins {
		if len(plugin.Info.Schema) > 0 {
			schemas[name] = plugin.Info.Schema
		}
	}
	return schemas
}

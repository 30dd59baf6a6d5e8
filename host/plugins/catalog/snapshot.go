package catalog

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"keelson.dev/keelson/host/config"
	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/private/settings"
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
	s.Graph = graph.Build(descriptions, c.config.Board.Node.Role)
	if !s.hasBrokenPlugin() {
		s.Mistakes = slices.Concat(s.unknownComponents(), s.falseEngine(), c.unreadFolders())
	}
	return s
}

// isCore is true of the engine, and of a plugin that brings a required runtime.
func (c *Catalog) isCore(p *Plugin) bool {
	return c.config.Plugins[p.Name].Required && (p.Name == c.config.Board.Cluster.Engine ||
		slices.ContainsFunc(p.Components, func(c sdk.Component) bool { return !c.BestEffort && slices.Contains(c.Provides, sdk.Runtime) }))
}

// Patience is how long a best-effort component may delay another: its stall
// limit, which only the board can raise above the default.
func (s *Snapshot) Patience(name string) time.Duration {
	return cmp.Or(s.Config.Components[name].Stall, min(s.Graph.Node(name).Stall, defaultStall))
}

func (c *Catalog) override(component *sdk.Component, absent map[string]string) {
	board := c.config.Components[component.Name]
	component.Stall = cmp.Or(board.Stall, max(component.Stall, 0), defaultStall)
	component.Ceiling = cmp.Or(board.Ceiling, max(cmp.Or(component.Ceiling, stallsPerCeiling*component.Stall), component.Stall))
	component.NotApplicable = cmp.Or(absent[component.Name], component.NotApplicable)
}

func (s *Snapshot) unknownComponents() []error {
	var known []string
	for _, node := range s.Graph.Nodes {
		known = append(known, node.Name)
	}
	var mistakes []error
	for _, name := range slices.Sorted(maps.Keys(s.Config.Components)) {
		// A board may keep the limits of a plugin that it has switched off.
		if plugin, listed := s.Config.Plugins[name]; s.Graph.Node(name) != nil || (listed && !plugin.Enabled) {
			continue
		}
		wayOut := `"keelson graph" lists them`
		if nearest := settings.Nearest(name, known); nearest != "" {
			wayOut = "did you mean " + nearest + "?"
		}
		problems := sdk.Problems{{Message: "no enabled plugin has this component: " + wayOut}}
		mistakes = append(mistakes, s.Config.Locate([]string{"components", name}, problems))
	}
	return mistakes
}

func (s *Snapshot) falseEngine() []error {
	engine := s.Config.Board.Cluster.Engine
	if engine == "" || slices.ContainsFunc(s.Graph.Nodes, func(n *graph.Node) bool {
		return n.Plugin == engine && n.Offers(sdk.KubernetesAPI) && !n.BestEffort
	}) {
		return nil
	}
	message := fmt.Sprintf("plugin %s does not provide %s: name a plugin that does", engine, sdk.KubernetesAPI)
	if table := s.Config.Plugins[engine]; !table.Enabled || !table.Required {
		message = fmt.Sprintf(`plugin %s is the engine, so it must be enabled and required: for a device with no Kubernetes, set engine = ""`, engine)
	}
	return []error{s.Config.Locate([]string{"cluster"}, sdk.Problems{{Path: []string{"engine"}, Message: message}})}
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

package running

import (
	"fmt"
	"maps"
	"slices"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/operator/report"
	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/host/scheduler"
	"keelson.dev/keelson/host/services/images"
	"keelson.dev/keelson/sdk"
)

// View is the config, plugins and graph that run. Once published it is replaced, never changed.
type View struct {
	// Snapshot is nil, and Fault says why, while no graph runs.
	*catalog.Snapshot
	Fault    string
	Warnings []string
	// Tasks has the scheduler's task for each component, by name. HostTasks belong to no component.
	Tasks     map[string]*scheduler.Task
	HostTasks []scheduler.Task
	// Overrides has the components that an operator has paused or removed, by name.
	Overrides map[string]Override
	// Fallback is set while the last good config runs in place of a broken one.
	Fallback *Fallback
	// OnProbation keeps the config from becoming the last good one yet.
	OnProbation bool
	// EngineStopped is set from "keelson stop" or "restart" until the start.
	EngineStopped bool
	// Incomplete asks for the view to be built again later, because a part of it could not be put into effect.
	Incomplete bool
	Images     *images.Store
}

// Override is what an operator has asked for a component. The values are stored.
type Override string

// The overrides.
const (
	Paused   Override = "paused"
	Removing Override = "removing"
	Removed  Override = "removed"
)

// Fallback says why the last good config runs.
type Fallback struct {
	Warning string
	// Missing stands for the required plugins that only the broken config has.
	// They keep the device from being ready, as they would have.
	Missing []report.Component
	// Failed means that the broken config was tried, and a required component failed under it.
	Failed bool
}

// Lacks reports whether the graph has no such component.
func (v *View) Lacks(component string) bool { return v.Graph.Node(component) == nil }

// Has reports whether some component provides the capability.
func (v *View) Has(capability string) bool { return len(v.Graph.Providers(capability)) > 0 }

// Pick returns the wanted ones among the components that an operator means by
// a name: a plugin's, or else those that have or provide it. No name means all.
func (v *View) Pick(name string, wanted func(*graph.Node) bool) ([]string, error) {
	var known, picked []string
	exists := false
	for _, node := range v.Graph.Nodes {
		known = append(known, node.Name)
		if name == "" || node.Plugin == name || (v.Plugins[name] == nil && node.Offers(name)) {
			if exists = true; wanted(node) {
				picked = append(picked, node.Name)
			}
		}
	}
	if exists {
		return picked, nil
	}
	if _, listed := v.Config.Plugins[name]; listed {
		return nil, fmt.Errorf(`plugin %s is disabled or has no components: enable it and run "keelson reload" first`, name)
	}
	return nil, report.UnknownComponent(name, slices.Concat(known, slices.Sorted(maps.Keys(v.Plugins))))
}

// PathToAPI lists the Kubernetes API's providers and all that they wait for, each after what it waits for.
// On a board with no engine it ends at the node's identity.
func (v *View) PathToAPI() (path []*graph.Node) {
	awaited, goal := map[string]bool{}, sdk.KubernetesAPI
	if !v.Has(goal) {
		goal = sdk.Identity
	}
	for _, node := range slices.Backward(v.Graph.Nodes) {
		if node.NotApplicable == "" && (awaited[node.Name] || node.Offers(goal)) {
			path = append(path, node)
			for _, edge := range node.Edges {
				awaited[edge.On] = awaited[edge.On] || !edge.Soft
			}
		}
	}
	slices.Reverse(path)
	return path
}

package daemon

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"keelson.dev/keelson/host/graph"
	"keelson.dev/keelson/host/operator/report"
	"keelson.dev/keelson/host/plugins/catalog"
	"keelson.dev/keelson/host/services/images"
)

// view is the config, plugins and graph that run. It is replaced, never changed.
type view struct {
	// Snapshot is nil, and fault says why, while no graph runs.
	*catalog.Snapshot
	fault    string
	warnings []string
	holds    holds
	fallback *fallback
	// unproven keeps the config from becoming the last good one yet.
	unproven bool
	// engineHeld is set from a stop or restart until the start.
	engineHeld bool
	images     *images.Store
	stamps     stamps
}

// current returns the view that runs, and notes it as read.
func (d *daemon) current(ctx context.Context) (*view, error) {
	d.viewChanges.Note(ctx, struct{}{})
	v := d.view.Load()
	if v.Snapshot == nil {
		return nil, errors.New(v.fault)
	}
	return v, nil
}

// pick returns the wanted ones among the components that an operator means by
// a name: a plugin's, or else those that have or provide it. No name means all.
func (v *view) pick(name string, wanted func(*graph.Node) bool) ([]string, error) {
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

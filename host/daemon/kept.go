package daemon

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
)

// remains returns those of the named component, or of all.
func (d *daemon) remains(ctx context.Context, name string) (*view, []kube.Remains, error) {
	v, err := d.current(ctx)
	if err != nil {
		return nil, nil, err
	}
	if v.Config.Board.Node.Role != sdk.ControlPlane {
		return nil, nil, errors.New("this node may not read what the cluster has kept: ask a control-plane node")
	}
	all, err := d.kube.Remains(ctx, v.lacks)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot tell what was kept: %w", err)
	}
	all = slices.DeleteFunc(all, func(r kube.Remains) bool { return name != "" && r.Set != name })
	if name != "" && len(all) == 0 && v.lacks(name) {
		return nil, nil, fmt.Errorf(`there is no component %s, nor anything left of one: see "keelson prune"`, name)
	}
	return v, all, nil
}

func (v *view) lacks(component string) bool { return v.Graph.Node(component) == nil }

// describes says whether the plugin behind a field manager runs, and so names all its components.
func (v *view) describes(manager string) bool {
	for name, plugin := range v.Plugins {
		if managerOf(name) == manager && plugin.Fault == "" {
			return true
		}
	}
	return false
}

func (d *daemon) listKept(ctx context.Context, name string) ([]control.Leftovers, error) {
	v, all, err := d.remains(ctx, name)
	var list []control.Leftovers
	for _, r := range all {
		left := control.Leftovers{Component: r.Set, Kept: r.Kept}
		if v.lacks(r.Set) && v.describes(r.Manager) {
			left.Abandoned = r.Applied
		}
		if len(left.Kept)+left.Abandoned > 0 {
			list = append(list, left)
		}
	}
	return list, err
}

// deleteKept returns once the kept objects are gone, with a sentence for each that is still needed.
func (d *daemon) deleteKept(ctx context.Context, name string) (needed []string, _ error) {
	if name == "" {
		return nil, errors.New(`name the component whose data is to go: "keelson prune" lists them`)
	}
	v, all, err := d.remains(ctx, name)
	if err != nil || len(all) == 0 {
		return nil, err
	}
	err = untilDone(ctx, func() (sdk.Status, error) {
		status, err := d.kube.DeleteKept(ctx, kube.Set{Name: name, Manager: all[0].Manager, Gone: v.lacks})
		needed = status.Warnings
		return status, err
	})
	if err != nil {
		return nil, err
	}
	return inLoop(ctx, d.loop, func(ctx context.Context) ([]string, error) {
		if d.loop.holds[name].Kind != removed {
			return needed, nil
		}
		return needed, d.loop.setHolds(ctx, []string{name}, hold{Kind: removed, Kept: strings.Join(needed, "; ")})
	})
}

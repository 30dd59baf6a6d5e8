package removal

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"keelson.dev/keelson/host/cluster/scope"
	"keelson.dev/keelson/host/operator/control"
	"keelson.dev/keelson/host/scheduler/running"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/host/services/sdkhost"
	"keelson.dev/keelson/sdk"
)

// removeLeftovers deletes the objects of a component that its plugin no longer describes,
// such as a folder that was deleted or renamed. It answers with what was kept.
func (r Remover) removeLeftovers(ctx context.Context, request control.Removal) (kept []string, _ error) {
	v, err := r.Running.Current(ctx)
	if err != nil {
		return nil, err
	}
	if !v.Lacks(request.Name) || !scope.Duties(v).Decides {
		return nil, fmt.Errorf("%s has left nothing behind that this node may remove", request.Name)
	}
	inventory, err := r.Kube.Summary(ctx, request.Name, v.Config.Board.Node.Role)
	if err != nil {
		return nil, err
	}
	// A plugin that does not run may have its own way to uninstall, or reasons to refuse.
	if !pluginRuns(v, inventory.Manager) {
		return nil, fmt.Errorf("no enabled plugin has left objects of %s behind", request.Name)
	}
	if request.PlanOnly {
		return nil, nil
	}
	status, err := r.Cluster.Withdraw(ctx, request.Name)
	if err != nil {
		return nil, err
	}
	if !status.Ready {
		return nil, fmt.Errorf("%s is still in use, and nothing has changed: it takes %s", request.Name, status.Message)
	}
	return r.removeSet(ctx, kube.Set{Name: request.Name, Manager: inventory.Manager}, request.DeleteData)
}

// pluginRuns says whether the plugin behind a field manager runs, so that the graph has all its components.
func pluginRuns(v *running.View, fieldManager string) bool {
	for name, plugin := range v.Plugins {
		if sdkhost.FieldManager(name) == fieldManager && plugin.Fault == "" {
			return true
		}
	}
	return false
}

// remains returns what the cluster has left of the named component, or of all.
func (r Remover) remains(ctx context.Context, name string) (*running.View, []kube.Remains, error) {
	v, err := r.Running.Current(ctx)
	if err != nil {
		return nil, nil, err
	}
	if !scope.Duties(v).Decides {
		return nil, nil, errors.New("this node may not read what the cluster has kept: ask a control-plane node")
	}
	all, err := r.Kube.Remains(ctx, v.Lacks)
	if err != nil {
		return nil, nil, fmt.Errorf("cannot list what was kept: %w", err)
	}
	all = slices.DeleteFunc(all, func(found kube.Remains) bool { return name != "" && found.Set != name })
	if name != "" && len(all) == 0 && v.Lacks(name) {
		return nil, nil, fmt.Errorf(`there is no component %s, nor anything left of one: see "keelson prune"`, name)
	}
	return v, all, nil
}

func (r Remover) listKept(ctx context.Context, name string) ([]control.Leftovers, error) {
	v, all, err := r.remains(ctx, name)
	var list []control.Leftovers
	for _, found := range all {
		left := control.Leftovers{Component: found.Set, Kept: found.Kept}
		if v.Lacks(found.Set) && pluginRuns(v, found.Manager) {
			left.Abandoned = found.Applied
		}
		if len(left.Kept)+left.Abandoned > 0 {
			list = append(list, left)
		}
	}
	return list, err
}

// deleteKept returns once the kept objects are gone, with a sentence for each that is still needed.
func (r Remover) deleteKept(ctx context.Context, name string) ([]string, error) {
	if name == "" {
		return nil, errors.New(`name the component whose data is to go: "keelson prune" lists them`)
	}
	v, all, err := r.remains(ctx, name)
	if err != nil || len(all) == 0 {
		return nil, err
	}
	set := kube.Set{Name: name, Manager: all[0].Manager, Gone: v.Lacks}
	needed, err := untilDone(ctx, func() (sdk.Status, error) { return r.Kube.DeleteKept(ctx, set) })
	if err != nil {
		return nil, err
	}
	return needed, r.recordRemoved(ctx, name, running.Removed, needed)
}

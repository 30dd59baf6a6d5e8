// Package localstorage is the plugin that gives claims a folder on their node's own disk, with no pod of its own.
//
// A worker may write nothing but its own Node, so the work is split. Each node makes and erases its folders, and
// reports that on its Node (folders.go). The control planes create and delete PersistentVolumes from those reports
// (provisioner.go). Both start from what they find, so either may be cut off anywhere.
package localstorage

import (
	"context"
	"fmt"
	"strings"

	"keelson.dev/keelson/plugins/internal/addonkit"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/wellknown"
)

const name = "local-storage"

type config struct {
	Default bool `toml:"default" doc:"Make keelson-local the default StorageClass, unless the board or the cluster has another. With false, a claim has to name it."`
}

// New returns the plugin.
func New() sdk.Plugin {
	return sdk.Definition[config]{
		Name: name, Summary: "Provides a default StorageClass on each node's own disk",
		Defaults: config{Default: true}, Components: components,
	}
}

func components(setup *sdk.Setup, c config) ([]sdk.Component, error) {
	if setup.Board.Cluster.Engine == "" {
		return nil, nil
	}
	// The class is declared as no default, so that the graph has a claim wait for every provider of storage.
	class := sdk.Component{
		Name: name, Provides: []string{wellknown.Storage}, Scope: sdk.ClusterScope, BestEffort: true,
		Objects: []sdk.Object{storageClass(false)}, Render: c.renderClass,
	}
	folders := worker(name+"-folders", planFolders)
	folders.Roles = addon.WorkloadRoles()
	folders.Reads = []sdk.Rule{
		{APIGroups: []string{""}, Resources: []string{"persistentvolumeclaims", "persistentvolumes"}},
	}
	folders.Contributions = []sdk.Contribution{sdk.DeviceData{Paths: []string{systemDir}}.Contribution()}
	provisioner := worker(name+"-provisioner", planVolumes)
	provisioner.Roles = []sdk.Role{sdk.ControlPlane}
	return []sdk.Component{class, folders, provisioner}, nil
}

// work is what a component has to do now, and to tell.
type work struct {
	repairs  []addonkit.Repair
	warnings []string
	// done names what has been done so far.
	done []string
}

func (w *work) repair(fix func(context.Context) error, problem string, args ...any) {
	w.repairs = append(w.repairs, addonkit.Repair{Problem: fmt.Sprintf(problem, args...), Fix: fix})
}

func (w *work) warn(format string, args ...any) {
	w.warnings = append(w.warnings, fmt.Sprintf(format, args...))
}

// worker returns a component that does the work that plan finds.
func worker(component string, plan func(context.Context, *sdk.Host) (work, error)) sdk.Component {
	find := func(ctx context.Context, host *sdk.Host) ([]addonkit.Repair, error) {
		w, err := plan(ctx, host)
		return w.repairs, err
	}
	return sdk.Component{
		Name: component, Needs: []string{name, sdk.Identity}, BestEffort: true,
		Apply: func(ctx context.Context, host *sdk.Host) error {
			// The second round reports what the first has done, and tries again what failed.
			_ = addonkit.FixAll(ctx, host, find)
			return addonkit.FixAll(ctx, host, find)
		},
		Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			w, err := plan(ctx, host)
			// By a new output the host tells a series of claims from a component that keeps failing.
			status := addonkit.Drift(w.repairs).WithOutput("done", sdk.Fingerprint([]byte(strings.Join(w.done, " ")))[:12])
			status.Warnings = w.warnings
			return status, err
		},
	}
}

// Package descheduler spreads pods out again after a node has been away.
package descheduler

import (
	"context"
	"fmt"
	"time"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

const (
	name      = "descheduler"
	namespace = "kube-system"
	configMap = "descheduler-policy-configmap"
)

type config struct {
	addon.Config
	Interval time.Duration `toml:"interval" doc:"The time between two descheduling runs. At least \"1s\"."`
	Policy   sdk.Object    `toml:"policy" doc:"A DeschedulerPolicy as a table, whose profiles replace the default one. The default evicts only pods that share a node with a duplicate or violate an affinity, fit on another node and use no PersistentVolumeClaim."`
}

// Validate reports every mistake in the table.
func (c config) Validate() error {
	var problems sdk.Problems
	if c.Interval < time.Second {
		problems.Add("interval", `must be at least "1s"`)
	}
	if len(c.Policy) > 0 && len(c.Policy.Objects("profiles")) == 0 {
		problems.Add("policy", "needs at least one entry in profiles, or it does nothing")
	}
	return problems.Err()
}

// New returns the plugin.
func New() sdk.Plugin {
	return sdk.Definition[config]{
		Name:       name,
		Summary:    "Spreads pods out again after a node has been away",
		Stateless:  true,
		Defaults:   config{Interval: 5 * time.Minute},
		Components: describe,
	}
}

func describe(setup *sdk.Setup, config config) ([]sdk.Component, error) {
	return addon.Recipe[pause]{
		Plugin:   name,
		Files:    []string{"rbac.yaml", "configmap.yaml", "deployment.yaml"},
		Workload: sdk.DeploymentReady(namespace, name).Object,
		Expect:   []sdk.Ref{addon.ConfigMap(namespace, configMap)},
		Observe:  observe,
		Adjust:   config.adjust,
	}.Complete(setup, config.Config, sdk.Component{
		Name:  name,
		Roles: addon.WorkloadRoles(),
		After: []string{sdk.PodNetwork},
		Reads: []sdk.Rule{{APIGroups: []string{""}, Resources: []string{"nodes"}}},
		Check: func(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
			paused, err := observe(ctx, host)
			if paused != "" && paused != alone {
				return sdk.Ready().WithWarning("the descheduler is paused %s", paused), nil
			}
			return sdk.Ready(), err
		},
	})
}

// pause is the reason not to run, or empty.
type pause string

const alone pause = "with no other node to move pods to"

func observe(ctx context.Context, host *sdk.Host) (pause, error) {
	members, err := host.Facts.Cluster(ctx)
	if err != nil {
		return "", err
	}
	if members.Size() < 2 {
		return alone, nil
	}
	// A drain or an upgrade is moving pods already.
	cordoned, err := host.Kube.List(ctx, sdk.Query{
		APIVersion: "v1", Kind: "Node", Fields: "spec.unschedulable=true",
		Labels: sdk.RoleLabel + "!=" + string(sdk.Witness),
	})
	if len(cordoned) > 0 {
		return pause(fmt.Sprintf("while node %s is cordoned", cordoned[0].Ref().Name)), nil
	}
	return "", err
}

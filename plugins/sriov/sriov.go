// Package sriov offers the virtual functions of network cards to pods and
// virtual machines, on nodes that have such a card.
package sriov

import (
	"context"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/manifest"
)

const (
	name      = "sriov"
	namespace = "kube-system"
	daemonSet = "kube-sriov-device-plugin"
	configMap = "sriovdp-config"
	// hardwareLabel keeps the device plugin on the nodes that have a card.
	hardwareLabel = "keelson.dev/sriov"
)

// New returns the plugin.
func New() sdk.Plugin {
	return sdk.Definition[config]{
		Name:       name,
		Summary:    "Offers network cards' virtual functions to pods and virtual machines",
		Stateless:  true,
		Components: describe,
	}
}

func describe(setup *sdk.Setup, config config) ([]sdk.Component, error) {
	devicePlugin, err := addon.Recipe[struct{}]{
		Plugin:   name,
		Files:    []string{"configMap.yaml", "sriovdp-daemonset.yaml"},
		Workload: sdk.DaemonSetReady(namespace, daemonSet).Object,
		Expect:   []sdk.Ref{addon.ConfigMap(namespace, configMap)},
		Adjust:   config.adjust,
	}.Complete(setup, config.Config, sdk.Component{
		Name:  name,
		Roles: addon.WorkloadRoles(),
		After: []string{functionsName, "multus"},
		Contributions: []sdk.Contribution{
			sdk.Contribute(sdk.NodeMetadata, sdk.Object{"labels": sdk.Object{hardwareLabel: "true"}}),
		},
		Reads: []sdk.Rule{{APIGroups: []string{""}, Resources: []string{"nodes"}}},
		Check: config.check,
	})
	if err != nil {
		return nil, err
	}
	components := append([]sdk.Component{cards(config.Cards).component()}, devicePlugin...)
	if !hasCapableCard(setup) {
		for i := range components {
			components[i].NotApplicable = "there is no SR-IOV network card"
		}
	}
	return components, nil
}

func (c config) adjust(objects []sdk.Object, _ struct{}) ([]sdk.Object, error) {
	workload := addon.Find(objects, "DaemonSet", daemonSet)
	addon.KeepOffWitness(workload)
	pod := manifest.PodSpec(workload)
	pod.Set("true", "nodeSelector", hardwareLabel)
	var list []sdk.Object
	for _, r := range c.pools() {
		list = append(list, sdk.Object{"resourceName": r.Name, "resourcePrefix": r.prefix(), "selectors": r.Selectors})
	}
	settings := addon.Find(objects, "ConfigMap", configMap)
	return objects, addon.SetJSON(settings, "config.json", sdk.Object{"resourceList": list})
}

// check reads the Node, since the pod is ready even when nothing matched. One
// pool is enough: the nodes of a cluster may have different cards.
func (c config) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	facts, err := host.Facts.Node(ctx)
	if err != nil {
		return sdk.Status{}, err
	}
	node, err := host.Kube.Get(ctx, sdk.NodeRef(facts.Name))
	if err != nil {
		return sdk.Status{}, err
	}
	if node.String("status", "nodeInfo", "bootID") != facts.BootID {
		return sdk.Waiting("the kubelet to report on Node %s in this boot", facts.Name), nil
	}
	var empty []string
	for _, r := range c.pools() {
		if count := node.String("status", "allocatable", r.String()); count == "" || count == "0" {
			empty = append(empty, r.String())
		}
	}
	switch names := strings.Join(empty, ", "); len(empty) {
	case 0:
		return sdk.Ready(), nil
	case len(c.pools()):
		return sdk.Waiting("this node to offer a device of %s; "+
			"if it never does, check cards and resources under [plugins.sriov]", names), nil
	default:
		return sdk.Ready().WithWarning("this node offers no device of %s", names), nil
	}
}

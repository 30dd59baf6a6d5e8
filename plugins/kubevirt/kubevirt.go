// Package kubevirt is the plugin that runs virtual machines through KubeVirt.
package kubevirt

import (
	"context"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

const (
	name            = "kubevirt"
	namespace       = "kubevirt"
	group           = "kubevirt.io"
	apiVersion      = group + "/v1"
	snapshotAPI     = "snapshot." + group + "/v1beta1"
	subresourcesAPI = "subresources." + group
)

// New returns the plugin.
func New() sdk.Plugin {
	return sdk.Definition[config]{
		Name: name, Summary: "Runs virtual machines through KubeVirt",
		Stateless:  true,
		Defaults:   config{Modules: []string{"tun", "vhost_net"}},
		Components: components,
	}
}

func operatorRef() sdk.Ref { return sdk.DeploymentReady(namespace, "virt-operator").Object }

func resourceRef() sdk.Ref {
	return sdk.Ref{APIVersion: apiVersion, Kind: "KubeVirt", Namespace: namespace, Name: name}
}

func apiServiceRef(version string) sdk.Ref {
	return sdk.Ref{APIVersion: "apiregistration.k8s.io/v1", Kind: "APIService", Name: version + "." + subresourcesAPI}
}

func instances() sdk.Query { return sdk.Query{APIVersion: apiVersion, Kind: "VirtualMachineInstance"} }

func components(setup *sdk.Setup, c config) ([]sdk.Component, error) {
	node := sdk.Component{Name: name + "-node", Roles: addon.WorkloadRoles(), Modules: c.Modules, Check: c.checkKVM}
	node.Requires.KernelOptions = []string{"CONFIG_TUN", "CONFIG_BRIDGE"}
	if !c.Emulation {
		node.Requires.KernelOptions = append(node.Requires.KernelOptions, "CONFIG_KVM")
	}
	cluster := sdk.Component{
		Name: name, Provides: []string{group}, Needs: []string{node.Name, sdk.PodNetwork},
		Scope: sdk.ClusterScope, Roles: addon.WorkloadRoles(),
	}
	local := []sdk.Component{node}
	if ids := c.HostDevices.passthrough(); len(ids) > 0 {
		local = append(local, ids.component())
	}
	i, err := load(setup, c)
	if err == nil {
		cluster.Objects, err = i.objects(addon.Site{Size: 1}, i.release.Version)
	}
	if err != nil {
		failed, err := addon.Failed(err, cluster)
		return append(failed, local...), err
	}
	cluster.Images = i.images(cluster.Objects)
	cluster.ReadyWhen = []sdk.Condition{
		sdk.DeploymentReady(namespace, "virt-api"),
		sdk.DeploymentReady(namespace, "virt-controller"),
		sdk.DaemonSetReady(namespace, "virt-handler"),
		// Pods whose certificates have expired still look healthy.
		{Object: apiServiceRef("v1")},
	}
	cluster.Reads = []sdk.Rule{
		{APIGroups: []string{group}, Resources: []string{"kubevirts", "virtualmachineinstances"}},
		{APIGroups: []string{"apiregistration.k8s.io"}, Resources: []string{"apiservices"}},
	}
	cluster.Render, cluster.Check, cluster.Guard, cluster.Remove = i.render, i.check, guard, remove
	cluster.Commands = []sdk.Command{vncCommand()}
	return append(local, cluster, machinesComponent()), nil
}

// remove deletes the resource while its operator still runs to release it.
func remove(ctx context.Context, host *sdk.Host, removal sdk.Removal) (sdk.Status, error) {
	// In this order, since each kind would recreate the next.
	machines := []sdk.Query{
		{APIVersion: "pool." + group + "/v1alpha1", Kind: "VirtualMachinePool"},
		{APIVersion: apiVersion, Kind: "VirtualMachineInstanceReplicaSet"},
		{APIVersion: apiVersion, Kind: "VirtualMachine"},
		instances(),
		// The operator deletes these kinds as it goes, and with them the snapshots of the disks.
		{APIVersion: snapshotAPI, Kind: "VirtualMachineSnapshot"},
		{APIVersion: snapshotAPI, Kind: "VirtualMachineSnapshotContent"},
	}
	const admission = "admissionregistration.k8s.io/v1"
	// The operator can leave these behind, where they would block every namespace's deletion.
	leftovers := []sdk.Ref{
		apiServiceRef("v1"), apiServiceRef("v1alpha3"),
		{APIVersion: admission, Kind: "MutatingWebhookConfiguration", Name: "virt-api-mutator"},
		{APIVersion: admission, Kind: "ValidatingWebhookConfiguration", Name: "virt-api-validator"},
		{APIVersion: admission, Kind: "ValidatingWebhookConfiguration", Name: "virt-operator-validator"},
	}
	return addon.Uninstall(ctx, host, removal, machines, []sdk.Ref{resourceRef()}, leftovers)
}

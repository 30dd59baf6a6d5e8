package kubevirt

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/private/controlplane"
)

const (
	kvmDevice        = "/dev/kvm"
	kvmResource      = "devices.kubevirt.io/kvm"
	tunResource      = "devices.kubevirt.io/tun"
	vhostResource    = "devices.kubevirt.io/vhost-net"
	schedulableLabel = "kubevirt.io/schedulable"
)

func (c config) checkKVM(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	if err := host.Watch.Paths(ctx, kvmDevice); err != nil {
		return sdk.Status{}, err
	}
	switch _, err := os.Stat(host.Path(kvmDevice)); {
	case !errors.Is(err, fs.ErrNotExist):
		return sdk.Ready(), err
	case c.Emulation:
		return sdk.Ready().WithWarning("there is no %s, so virtual machines are emulated and slow", kvmDevice), nil
	}
	if idle, err := takesNoWorkloads(ctx, host); idle || err != nil {
		return sdk.Ready(), err
	}
	return sdk.Waiting("%s: enable virtualisation in the firmware and add kvm_intel or kvm_amd to modules, "+
		"or set emulation = true under [plugins.%s]", kvmDevice, name), nil
}

// takesNoWorkloads says whether the engine keeps ordinary pods off this control plane.
func takesNoWorkloads(ctx context.Context, host *sdk.Host) (bool, error) {
	metadata, err := sdk.Contributed[struct{ Taints []sdk.Taint }](ctx, host, sdk.NodeMetadata)
	return slices.ContainsFunc(metadata.Taints, func(t sdk.Taint) bool { return t.Key == controlplane.NodeLabel }), err
}

func (i *install) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	resource, err := addon.Lookup(ctx, host, resourceRef())
	if resource == nil {
		return sdk.Waiting("%s to exist", resourceRef()), err
	}
	self, err := host.Facts.Node(ctx)
	if err != nil {
		return sdk.Status{}, err
	}
	absent, err := addon.AbsentPeer(ctx, host)
	if err != nil {
		return sdk.Status{}, err
	}
	here, err := checkNode(ctx, host, resource, self.Name)
	if err != nil {
		return sdk.Status{}, err
	}
	reported, err := i.release.Reports(ctx, host, resource, "targetKubeVirtVersion", "observedKubeVirtVersion")
	if err != nil {
		return sdk.Status{}, err
	}
	_, warnings := i.gatesFor(i.release.Version)
	status := sdk.All(reported, checkCurrent(resource, absent), checkDeployed(resource, absent), here,
		sdk.Status{Ready: true, Warnings: warnings})
	if outdated := resource.Int("status", "outdatedVirtualMachineInstanceWorkloads"); outdated > 0 {
		status = status.WithWarning("virtual machines that run an older KubeVirt until they migrate or restart: %d", outdated)
	}
	return status, nil
}

// checkCurrent waits for the status to be about this spec. The operator notes a
// generation only once every virt-handler is ready, and so not while another node is down.
func checkCurrent(resource sdk.Object, absent string) sdk.Status {
	status := resource.Object("status")
	behind := absent == "" && status.Int("observedGeneration") < resource.Int("metadata", "generation")
	if behind || status.String("observedDeploymentID") != status.String("targetDeploymentID") {
		return sdk.Waiting("virt-operator to roll out the latest change to %s", resourceRef())
	}
	return sdk.Ready()
}

// checkDeployed accepts what a node that is down does to the conditions: because of that node's virt-handler
// alone, KubeVirt reports that it is unavailable and progressing.
func checkDeployed(resource sdk.Object, absent string) sdk.Status {
	status := addon.Deployed(resource)
	healthy := resource.String("status", "phase") == "Deployed" && addon.Condition(resource, "Degraded", "False").Ready
	if status.Ready || !healthy || absent == "" {
		return status
	}
	return sdk.Ready().WithWarning("KubeVirt reports that it is unavailable because node %s is down", absent)
}

// checkNode looks for what a machine's pod asks of its node.
func checkNode(ctx context.Context, host *sdk.Host, resource sdk.Object, self string) (sdk.Status, error) {
	if idle, err := takesNoWorkloads(ctx, host); idle || err != nil {
		return sdk.Ready(), err
	}
	node, err := addon.Lookup(ctx, host, sdk.NodeRef(self))
	if err != nil {
		return sdk.Status{}, err
	}
	if node.String("metadata", "labels", schedulableLabel) != "true" {
		return sdk.Waiting("virt-handler to label node %s as %s", self, schedulableLabel), nil
	}
	configuration, offered := resource.Object("spec", "configuration"), node.Object("status", "allocatable")
	devices := []string{tunResource}
	if !configuration.Bool("developerConfiguration", "useEmulation") {
		devices = append(devices, kvmResource, vhostResource)
	}
	for _, device := range devices {
		// The label outlasts a power cut, after which the kubelet counts none of a device until it is offered again.
		if count := offered.String(device); count == "0" || (count == "" && device == kvmResource) {
			return sdk.Waiting("virt-handler to offer %s on node %s; check that the kernel module for it is loaded",
				device, self), nil
		}
	}
	if enables(configuration, imageVolumeGate) && !mountsImages(node) {
		return sdk.Ready().WithWarning("%s needs Kubernetes 1.35 and containerd 2.2, which node %s lacks; "+
			"take it out of feature_gates if virtual machines with a containerDisk do not start", imageVolumeGate, self), nil
	}
	return sdk.Ready(), nil
}

// mountsImages says whether a node can mount part of an image with no gate of its own.
func mountsImages(node sdk.Object) bool {
	info := node.Object("status", "nodeInfo")
	kubelet, _ := addon.ParseVersion(info.String("kubeletVersion")) // an unparsable version counts as too old
	runtime, _ := addon.ParseVersion(strings.TrimPrefix(info.String("containerRuntimeVersion"), "containerd://"))
	return kubelet.AtLeast(1, 35) && runtime.AtLeast(2, 2)
}

package kubevirt

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

const (
	kvmDevice        = "/dev/kvm"
	kvmResource      = "devices.kubevirt.io/kvm"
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
		return sdk.Ready().WithWarning("there is no %s, so machines are emulated and slow", kvmDevice), nil
	}
	return sdk.Waiting("%s: enable virtualisation in the firmware and add kvm_intel or kvm_amd to modules, or set emulation = true under [plugins.%s]",
		kvmDevice, name), nil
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
	deployed, err := checkDeployed(ctx, host, resource, self.Name)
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
	status := sdk.All(reported, checkCurrent(resource), deployed, here, sdk.Status{Ready: true, Warnings: warnings})
	if outdated := resource.Int("status", "outdatedVirtualMachineInstanceWorkloads"); outdated > 0 {
		status = status.WithWarning("machines that run an older release until they migrate or restart: %d", outdated)
	}
	return status, nil
}

// checkCurrent waits for the status to be about this spec.
func checkCurrent(resource sdk.Object) sdk.Status {
	status := resource.Object("status")
	if status.Int("observedGeneration") < resource.Int("metadata", "generation") || status.String("observedDeploymentID") != status.String("targetDeploymentID") {
		return sdk.Waiting("virt-operator to roll out the latest change to %s", resourceRef())
	}
	return sdk.Ready()
}

// checkDeployed excuses what a peer that is off does to the conditions: for its
// virt-handler alone, KubeVirt calls itself unavailable and progressing.
func checkDeployed(ctx context.Context, host *sdk.Host, resource sdk.Object, self string) (sdk.Status, error) {
	status := addon.Deployed(resource)
	if status.Ready || resource.String("status", "phase") != "Deployed" || !addon.Condition(resource, "Degraded", "False").Ready {
		return status, nil
	}
	members, err := host.Facts.Cluster(ctx)
	absent := slices.IndexFunc(members, func(m sdk.Member) bool { return !m.Ready && m.Role != sdk.Witness && m.Name != self })
	if absent < 0 {
		return status, err
	}
	return sdk.Ready().WithWarning("KubeVirt calls itself unavailable while node %s is absent", members[absent].Name), nil
}

func checkNode(ctx context.Context, host *sdk.Host, resource sdk.Object, self string) (sdk.Status, error) {
	node, err := addon.Lookup(ctx, host, sdk.NodeRef(self))
	if err != nil {
		return sdk.Status{}, err
	}
	emulating := resource.Bool("spec", "configuration", "developerConfiguration", "useEmulation")
	switch offered := node.String("status", "allocatable", kvmResource); {
	case node.String("metadata", "labels", schedulableLabel) != "true":
		return sdk.Waiting("virt-handler to label node %s as %s", self, schedulableLabel), nil
	case !emulating && (offered == "" || offered == "0"):
		return sdk.Waiting("virt-handler to offer %s on node %s", kvmResource, self), nil
	}
	return sdk.Ready(), nil
}

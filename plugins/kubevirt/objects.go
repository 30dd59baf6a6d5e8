package kubevirt

import (
	"cmp"
	"context"
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

// install is a release with the board's settings.
type install struct {
	config
	release  *addon.Release
	upstream []sdk.Object
}

func load(setup *sdk.Setup, c config) (*install, error) {
	files := []string{"kubevirt-operator.yaml", "kubevirt-cr.yaml"}
	release, upstream, err := c.Load(setup, name, files, operatorRef(), resourceRef())
	return &install{config: c, release: release, upstream: upstream}, err
}

func (i *install) render(ctx context.Context, host *sdk.Host) ([]sdk.Object, error) {
	running, err := i.release.GateOperator(ctx, host, operatorRef(), resourceRef(), "status", "observedKubeVirtVersion")
	if err != nil {
		return nil, err
	}
	site, err := addon.ObserveSite(ctx, host)
	if err != nil {
		return nil, err
	}
	return i.objects(site, cmp.Or(running, i.release.Version))
}

// objects takes the version that runs now, which lags the release during an upgrade.
func (i *install) objects(site addon.Site, running addon.Version) ([]sdk.Object, error) {
	objects := addon.Clone(i.upstream)
	replicas := cmp.Or(i.Replicas, min(site.Size, 2))

	operator := addon.Find(objects, "Deployment", operatorRef().Name)
	operator.Set(replicas, "spec", "replicas")
	site.Place(operator)
	i.nameOperands(operator)

	resource := addon.Find(objects, "KubeVirt", name)
	resource.Merge(sdk.Object{"spec": sdk.Object{
		"uninstallStrategy": "BlockUninstallIfWorkloadsExist",
		"configuration":     i.configuration(running),
		"infra": sdk.Object{"replicas": replicas, "nodePlacement": sdk.Object{
			"affinity": addon.OffWitness(), "tolerations": site.ServiceTolerations(),
		}},
		// This places virt-handler, not machines. One that tolerates a node's taint
		// needs it there, and KubeVirt is never deployed with no virt-handler at all.
		"workloads": sdk.Object{"nodePlacement": sdk.Object{
			"affinity": addon.OffWitness(), "tolerations": []any{sdk.Object{"operator": "Exists"}},
		}},
	}})
	if site.Size > 1 {
		resource.Set([]string{"LiveMigrate"}, "spec", "workloadUpdateStrategy", "workloadUpdateMethods")
	}
	objects, err := i.release.Finish(objects)
	if err != nil {
		return nil, err
	}
	// These defaults are overridden by what the board's patches ask for.
	if configuration := addon.Find(objects, "KubeVirt", name).Object("spec", "configuration"); configuration != nil {
		if running.AtLeast(1, 8) {
			disableDefaultGates(configuration)
		}
		keepMediatedDevices(configuration, running)
		dropZeros(configuration)
	}
	return objects, nil
}

func (i *install) configuration(running addon.Version) sdk.Object {
	// Both releases are served, so that no feature lapses while one replaces the other.
	oldGates, _ := i.gatesFor(running)
	newGates, _ := i.gatesFor(i.release.Version)
	gates := append(oldGates, newGates...)
	slices.Sort(gates)
	configuration := sdk.Object{
		// Even on a single node: a machine keeps the strategy that it started with, and the node may get peers.
		"evictionStrategy":       "LiveMigrateIfPossible",
		"permittedHostDevices":   i.HostDevices.permitted(),
		"developerConfiguration": sdk.Object{"featureGates": slices.Compact(gates), "useEmulation": i.Emulation},
	}
	if types := i.HostDevices.mediatedTypes(); len(types) > 0 {
		configuration.Set(types, "mediatedDevicesConfiguration", "mediatedDeviceTypes")
	}
	// The running operator's webhook refuses a field that only the next release has.
	if running.AtLeast(1, 8) {
		// From 1.9 on it would run by default.
		configuration.Set(slices.Contains(gates, "Template"), "virtTemplateDeployment", "enabled")
		if len(i.DisabledFeatureGates) > 0 {
			configuration.Set(i.DisabledFeatureGates, "developerConfiguration", "disabledFeatureGates")
		}
	}
	return configuration
}

// keepMediatedDevices stops virt-handler from managing them, unless it is to
// make some: it deletes every one that it was not told of.
func keepMediatedDevices(configuration sdk.Object, running addon.Version) {
	switch {
	case configuration.Get("mediatedDevicesConfiguration") != nil:
	case running.AtLeast(1, 8):
		configuration.Set(false, "mediatedDevicesConfiguration", "enabled")
	case !enables(configuration, disableMediatedGate):
		gates := append(configuration.Strings("developerConfiguration", "featureGates"), disableMediatedGate)
		configuration.Set(gates, "developerConfiguration", "featureGates")
	}
}

// dropZeros takes out what the operator drops when it writes the resource back,
// and Keelson would then have to repair.
func dropZeros(configuration sdk.Object) {
	developer := configuration.Object("developerConfiguration")
	if len(developer.Strings("featureGates")) == 0 {
		delete(developer, "featureGates")
	}
	if !developer.Bool("useEmulation") {
		delete(developer, "useEmulation")
	}
}

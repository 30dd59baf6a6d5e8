package kubevirt

import (
	"fmt"
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

// gateChange is what became of a feature gate in a 1.x release.
type gateChange struct {
	minor int
	gates []string
	// successors take the gates' place.
	successors []string
	// lost is set where the feature went with its gate, and is not simply always on.
	lost bool
}

func gateChanges() []gateChange {
	return []gateChange{
		{minor: 7, gates: []string{
			"AutoResourceLimitsGate", "BochsDisplayForEFIGuests", "CPUNodeDiscovery", "ClusterProfiler",
			"CommonInstancetypesDeploymentGate", "DisableCustomSELinuxPolicy", "DynamicPodInterfaceNaming", "GPU",
			"HotplugNICs", "InstancetypeReferencePolicy", "LiveMigration", "NUMA", "NetworkBindingPlugins", "NonRoot",
			"PSA", "SRIOVLiveMigration", "VMLiveUpdateFeatures", "VMPersistentState", "VolumeMigration",
			"VolumesUpdateStrategy",
		}},
		{minor: 7, gates: []string{"Macvtap", "Passt"}, lost: true},
		{minor: 8, gates: []string{"EnableVirtioFsConfigVolumes"}},
		{minor: 8, gates: []string{"ExperimentalVirtiofsSupport"}, successors: []string{"EnableVirtioFsStorageVolumes"}},
		{minor: 8, gates: []string{"PasstIPStackMigration"}, lost: true},
		{minor: 9, gates: []string{
			"ExpandDisks", "LiveUpdateNADRef", "MigrationPriorityQueue", "PanicDevices", "SecureExecution", "VMExport",
			"VideoConfig",
		}},
	}
}

func (c config) wantedGates() []string {
	if c.HostDevices.empty() {
		return slices.Clone(c.FeatureGates)
	}
	return slices.Concat(c.FeatureGates, []string{"HostDevices"})
}

// gatesFor translates the board's gates to a release's names, so that one config
// serves several. The warnings name the features that are gone.
func (c config) gatesFor(version addon.Version) (gates, warnings []string) {
	gates = []string{}
	for _, gate := range c.wantedGates() {
		changes := gateChanges()
		at := slices.IndexFunc(changes, func(change gateChange) bool {
			return version.AtLeast(1, change.minor) && slices.Contains(change.gates, gate)
		})
		switch {
		case at < 0:
			gates = append(gates, gate)
		case changes[at].lost:
			warnings = append(warnings,
				fmt.Sprintf("KubeVirt %s no longer has the feature %s; take it out of feature_gates", version, gate))
		default:
			gates = append(gates, changes[at].successors...)
		}
	}
	slices.Sort(gates)
	return slices.Compact(gates), warnings
}

const (
	// imageVolumeGate has the kubelet mount container disks. It is off whatever
	// the nodes can do: the gate is the whole cluster's, an older node may join or
	// fall back, and a change of it reaches machines that run.
	imageVolumeGate = "ImageVolume"
	// netInjectionGate leaves a network's resource, such as an SR-IOV function, to
	// a webhook that the image does not carry.
	netInjectionGate = "ExternalNetResourceInjection"
	// disableMediatedGate became a setting in 1.8.
	disableMediatedGate = "DisableMDEVConfiguration"
)

// disableDefaultGates turns off the gates that 1.9 has on by default and that
// keep machines from starting here, unless the configuration enables them.
func disableDefaultGates(configuration sdk.Object) {
	disabled := configuration.Strings("developerConfiguration", "disabledFeatureGates")
	for _, gate := range []string{netInjectionGate, imageVolumeGate} {
		if !enables(configuration, gate) && !slices.Contains(disabled, gate) {
			disabled = append(disabled, gate)
		}
	}
	if len(disabled) > 0 {
		configuration.Set(disabled, "developerConfiguration", "disabledFeatureGates")
	}
}

func enables(configuration sdk.Object, gate string) bool {
	return slices.Contains(configuration.Strings("developerConfiguration", "featureGates"), gate)
}

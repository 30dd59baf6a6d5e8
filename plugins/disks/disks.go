// Package disks is the plugin that picks, formats and mounts a device's data disks.
//
// devices.go lists the block devices and contents.go reads what is on one. assign.go decides from that which disk
// each name gets. format.go makes the filesystem, encryption.go encrypts and unlocks it, mounts.go mounts it, and
// datadisk.go is the component of one disk.
package disks

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"keelson.dev/keelson/plugins/internal/datadisk"
	"keelson.dev/keelson/plugins/internal/plan"
	"keelson.dev/keelson/sdk"
)

const (
	name = "disks"
	// kubeletWaits is ample for a disk to spin up. One that has died must not keep the node's other pods from running.
	kubeletWaits = 30 * time.Second
	// healthEvery paces the look at a mounted disk. The kernel announces neither an error nor that it stops writing.
	healthEvery = 5 * time.Minute
)

// New returns the plugin.
func New() sdk.Plugin { return newPlugin(linux{}) }

func newPlugin(k kernel) sdk.Plugin {
	applying := new(sync.Mutex)
	return sdk.Definition[config]{
		Name: name, Summary: "Formats blank data disks, and mounts them for volumes", Stateless: true,
		Components: func(_ *sdk.Setup, c config) ([]sdk.Component, error) {
			return manager{c, k, applying}.components(), nil
		},
	}
}

// manager looks after all of the device's data disks.
type manager struct {
	config
	kernel kernel
	// applying keeps two names from taking the same drive.
	applying *sync.Mutex
}

func componentOf(disk string) string { return "disk-" + disk }

func (m manager) components() []sdk.Component {
	former := m.component(name+"-former", m.planFormer)
	former.BestEffort = true
	former.Contributions = []sdk.Contribution{datadisk.Mounter()}
	former.Commands = []sdk.Command{{
		Name: name, Usage: "[unlock NAME]", Run: m.command,
		Summary: "List the device's disks, or unlock one with the recovery key on the standard input",
	}}
	components := []sdk.Component{former}
	// A pod that started first would have the bare mount point for as long as it runs.
	mounted := sdk.Component{
		Name: name, After: []string{former.Name}, Before: []string{sdk.Kubelet},
		BestEffort: true, Stall: kubeletWaits,
	}
	for _, disk := range slices.Sorted(maps.Keys(m.Data)) {
		component := m.component(componentOf(disk), dataDisk{m, disk}.plan)
		component.Contributions = []sdk.Contribution{
			m.Data[disk].use().Hand(disk), sdk.DeviceData{Paths: []string{datadisk.MountPoint(disk)}}.Contribution(),
		}
		component.Requires.Writable = []string{datadisk.Dir}
		components, mounted.After = append(components, component), append(mounted.After, component.Name)
	}
	forLonghorn := func(w wanted) bool { return w.Use == datadisk.Longhorn }
	if slices.ContainsFunc(slices.Collect(maps.Values(m.Data)), forLonghorn) {
		// It only has "keelson validate" refuse a board that hands a disk to Longhorn, and has none.
		components = append(components,
			sdk.Component{Name: name + "-for-longhorn", Needs: []string{"longhorn-node"}, BestEffort: true})
	}
	return append(components, mounted)
}

func (m manager) component(name string, planner plan.Planner) sdk.Component {
	component := planner.Component(name)
	component.Apply = func(ctx context.Context, host *sdk.Host) error {
		m.applying.Lock()
		defer m.applying.Unlock()
		return planner.Apply(ctx, host)
	}
	component.Requires = sdk.Requirements{
		Programs: []string{"e2fsck", "lsblk", "mkfs.ext4", "wipefs"}, KernelOptions: []string{"CONFIG_EXT4_FS"},
	}
	return component
}

package kubevirt

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"keelson.dev/keelson/plugins/internal/pci"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

// passthrough lists the PCI devices that virt-handler offers, as VENDOR:DEVICE in
// lower case. It offers only those that are bound to vfio-pci, and binds none.
type passthrough []string

func (h hostDevices) passthrough() passthrough {
	var ids passthrough
	for _, d := range h.PCI {
		if !d.External {
			ids = append(ids, strings.ToLower(d.ID))
		}
	}
	return ids
}

// component comes before the kubelet and the resource, since virt-handler looks
// for devices only when it starts and when the resource changes.
func (ids passthrough) component() sdk.Component {
	return sdk.Component{
		Name: name + "-devices", Roles: addon.WorkloadRoles(), Modules: []string{pci.VFIO},
		// By then the node's own interface is up, and so is left alone.
		Needs: []string{sdk.Identity}, Before: []string{sdk.Kubelet, name},
		// A broken device delays the node for this long and no more.
		BestEffort: true, Stall: 30 * time.Second,
		Apply: ids.apply, Check: ids.check,
	}
}

// unbound lists the wanted devices that have another driver.
func (ids passthrough) unbound(host *sdk.Host) []pci.Device {
	return slices.DeleteFunc(pci.Devices(host.Path(pci.Bus)), func(d pci.Device) bool {
		id := strings.ReplaceAll(d.Text("vendor")+":"+d.Text("device"), "0x", "")
		return !slices.Contains(ids, id) || d.Linked("driver") == pci.VFIO
	})
}

func (ids passthrough) apply(_ context.Context, host *sdk.Host) error {
	var failures []error
	for _, d := range ids.unbound(host) {
		if hostUse(d) != "" {
			continue
		}
		if err := pci.Bind(host, address(d), pci.VFIO); err != nil {
			failures = append(failures, fmt.Errorf("bind %s to %s: %w", address(d), pci.VFIO, err))
		}
	}
	return errors.Join(failures...)
}

func (ids passthrough) check(_ context.Context, host *sdk.Host) (sdk.Status, error) {
	status := sdk.Ready().WithRecheck(5 * time.Minute) // sysfs cannot be watched
	for _, d := range ids.unbound(host) {
		use := hostUse(d)
		if use == "" {
			return sdk.Drifted("PCI device %s is not bound to %s", address(d), pci.VFIO), nil
		}
		status = status.WithWarning("PCI device %s is not passed through, since the node uses it (it has %s); "+
			"to give it to virtual machines, have the image bind it to %s", address(d), use, pci.VFIO)
	}
	return status, nil
}

func address(d pci.Device) string { return path.Base(string(d)) }

// hostUse says what the node would lose with a device, or nothing. One ID names
// all of a card's ports, and the boot disk as well as another of its model.
func hostUse(d pci.Device) (use string) {
	if d.Number("sriov_numvfs") > 0 {
		return "virtual functions"
	}
	// The walk follows no link, so it stays below the device. Parts of sysfs cannot be read.
	_ = fs.WalkDir(os.DirFS(string(d)), ".", func(at string, entry fs.DirEntry, _ error) error {
		switch {
		case entry == nil || !entry.IsDir():
		case entry.Name() == "block" || entry.Name() == "nvme":
			use = "a disk"
		case path.Base(path.Dir(at)) == "net":
			if flags, _ := strconv.ParseUint(d.Text(at+"/flags"), 0, 32); flags&unix.IFF_UP != 0 {
				use = "the interface " + entry.Name() + " up"
			}
		}
		return nil
	})
	return use
}

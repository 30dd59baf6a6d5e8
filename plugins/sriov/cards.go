package sriov

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"keelson.dev/keelson/plugins/internal/pci"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

const functionsName = "sriov-functions"

type cards []card

// component comes before the kubelet, since the device plugin looks only once.
func (all cards) component() sdk.Component {
	component := sdk.Component{
		Name:   functionsName,
		Roles:  addon.WorkloadRoles(),
		Needs:  []string{sdk.Runtime},
		Before: []string{sdk.Kubelet},
		// A broken card delays the node for this long and no more.
		BestEffort: true,
		Stall:      30 * time.Second,
		Apply:      all.apply,
		Check:      all.check,
	}
	for _, c := range all {
		if c.Driver != "" && !slices.Contains(component.Modules, c.Driver) {
			component.Modules = append(component.Modules, c.Driver)
		}
	}
	return component
}

func (all cards) apply(ctx context.Context, host *sdk.Host) error {
	var failures []error
	changed := false
	for _, c := range all {
		if c.inspect(host).Drifted {
			err := c.apply(host)
			failures, changed = append(failures, err), changed || err == nil
		}
	}
	if changed {
		failures = append(failures, restartDevicePlugin(ctx, host))
	}
	return errors.Join(failures...)
}

func (c card) apply(host *sdk.Host) error {
	physical := c.find(host)
	if physical.Number("sriov_numvfs") == 0 {
		if err := physical.Store("sriov_numvfs", strconv.Itoa(c.Functions)); err != nil {
			return fmt.Errorf("make %d virtual functions on %s (is SR-IOV on in the firmware?): %w", c.Functions, c.Device, err)
		}
	}
	for _, address := range unbound(physical, c.Driver) {
		if err := pci.Bind(host, address, c.Driver); err != nil {
			return fmt.Errorf("bind a virtual function of %s to %s: %w", c.Device, c.Driver, err)
		}
	}
	return nil
}

func restartDevicePlugin(ctx context.Context, host *sdk.Host) error {
	running, err := host.Runtime.Running(ctx, namespace)
	for _, container := range running {
		if container.Name == "kube-sriovdp" {
			pod := sdk.Ref{APIVersion: "v1", Kind: "Pod", Namespace: namespace, Name: container.Pod}
			return host.Kube.Delete(ctx, pod, sdk.DeleteOptions{})
		}
	}
	return err
}

// check watches the network: sysfs has no events, but functions come and go with links.
func (all cards) check(ctx context.Context, host *sdk.Host) (sdk.Status, error) {
	if len(all) == 0 {
		return sdk.Ready(), nil
	}
	if err := host.Watch.Network(ctx); err != nil {
		return sdk.Status{}, err
	}
	statuses := make([]sdk.Status, len(all))
	for i, c := range all {
		statuses[i] = c.inspect(host)
	}
	// Functions that have no link, such as those bound to vfio-pci, change with no event.
	return sdk.All(statuses...).WithRecheck(5 * time.Minute), nil
}

func (c card) inspect(host *sdk.Host) sdk.Status {
	physical := c.find(host)
	capacity, made := physical.Number("sriov_totalvfs"), physical.Number("sriov_numvfs")
	switch addresses := unbound(physical, c.Driver); {
	case capacity == 0:
		return sdk.Waiting("an SR-IOV card called %s", c.Device)
	case capacity < c.Functions:
		return sdk.Waiting("functions under [plugins.sriov] to be lowered to %d, the most that %s supports",
			capacity, c.Device)
	case made == 0:
		return sdk.Drifted("%s has no virtual functions", c.Device)
	case len(addresses) > 0:
		return sdk.Drifted("virtual function %s is not bound to %s", addresses[0], c.Driver)
	case made != c.Functions:
		// The kernel changes the number only by way of zero.
		return sdk.Ready().WithWarning("%s keeps its %d virtual functions until the next boot, since pods may be using them",
			c.Device, made)
	}
	return sdk.Ready()
}

func hasCapableCard(setup *sdk.Setup) bool {
	return slices.ContainsFunc(pci.Devices(setup.Path(pci.Bus)), func(d pci.Device) bool {
		const networkClass = "0x02"
		return strings.HasPrefix(d.Text("class"), networkClass) && d.Number("sriov_totalvfs") > 0
	})
}

func (c card) find(host *sdk.Host) pci.Device {
	if pciAddress.MatchString(c.Device) {
		return pci.Device(host.Path(path.Join(pci.Bus, "devices", c.Device)))
	}
	return pci.Device(host.Path(path.Join("/sys/class/net", c.Device, "device")))
}

// unbound lists the addresses of a card's virtual functions that have another driver.
func unbound(physical pci.Device, driver string) []string {
	var addresses []string
	for i := range physical.Number("sriov_numvfs") {
		link := fmt.Sprint("virtfn", i)
		if driver != "" && physical.Linked(link+"/driver") != driver {
			addresses = append(addresses, physical.Linked(link))
		}
	}
	return addresses
}

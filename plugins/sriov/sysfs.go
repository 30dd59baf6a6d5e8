package sriov

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"keelson.dev/keelson/plugins/internal/pci"
	"keelson.dev/keelson/sdk"
)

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

// strays lists the addresses of a card's virtual functions that have another driver.
func strays(physical pci.Device, driver string) []string {
	var addresses []string
	for i := range physical.Number("sriov_numvfs") {
		link := fmt.Sprint("virtfn", i)
		if driver != "" && physical.Linked(link+"/driver") != driver {
			addresses = append(addresses, physical.Linked(link))
		}
	}
	return addresses
}

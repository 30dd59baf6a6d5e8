package sriov

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"keelson.dev/keelson/sdk"
)

const pciBus = "/sys/bus/pci"

// device is a PCI device's folder in sysfs.
type device string

func hasCapableCard(setup *sdk.Setup) bool {
	dir := setup.Path(pciBus + "/devices")
	entries, _ := os.ReadDir(dir) // a board may have no PCI bus
	return slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		const networkClass = "0x02"
		d := device(filepath.Join(dir, entry.Name()))
		return strings.HasPrefix(d.text("class"), networkClass) && d.number("sriov_totalvfs") > 0
	})
}

func (c card) find(host *sdk.Host) device {
	if pciAddress.MatchString(c.Device) {
		return device(host.Path(path.Join(pciBus, "devices", c.Device)))
	}
	return device(host.Path(path.Join("/sys/class/net", c.Device, "device")))
}

func (d device) file(name string) string { return filepath.Join(string(d), name) }

// text is empty for an attribute that the device lacks.
func (d device) text(attribute string) string {
	content, _ := os.ReadFile(d.file(attribute))
	return strings.TrimSpace(string(content))
}

func (d device) number(attribute string) int {
	number, _ := strconv.Atoi(d.text(attribute))
	return number
}

// linked names what a link leads to, such as the driver, or is empty.
func (d device) linked(link string) string {
	target, err := os.Readlink(d.file(link))
	if err != nil {
		return ""
	}
	return path.Base(target)
}

// strays lists the addresses of the virtual functions that have another driver.
func (d device) strays(driver string) []string {
	var addresses []string
	for i := range d.number("sriov_numvfs") {
		link := fmt.Sprint("virtfn", i)
		if driver != "" && device(d.file(link)).linked("driver") != driver {
			addresses = append(addresses, d.linked(link))
		}
	}
	return addresses
}

func bind(host *sdk.Host, address, driver string) error {
	function := device(host.Path(path.Join(pciBus, "devices", address)))
	if driver == "vfio-pci" && function.linked("iommu_group") == "" {
		return sdk.Permanent(fmt.Errorf("%s has no IOMMU group, which vfio-pci needs: turn the IOMMU on in the firmware and on the kernel's command line", address))
	}
	if err := store(function.file("driver_override"), driver); err != nil {
		return err
	}
	if function.linked("driver") != "" {
		if err := store(function.file("driver/unbind"), address); err != nil {
			return err
		}
	}
	return store(host.Path(pciBus+"/drivers_probe"), address)
}

// store writes to an attribute, which must exist.
func store(attribute, value string) error {
	file, err := os.OpenFile(attribute, os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value)
	return errors.Join(err, file.Close())
}

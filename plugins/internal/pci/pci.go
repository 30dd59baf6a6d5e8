// Package pci reads PCI devices in sysfs, and changes their drivers.
package pci

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"keelson.dev/keelson/sdk"
)

const (
	// Bus is the device path of the bus's folder.
	Bus = "/sys/bus/pci"
	// VFIO is the driver, and the module, that hands a device to a virtual machine.
	VFIO = "vfio-pci"
)

// Device is the real path of a device's folder.
type Device string

// Devices lists a bus's devices, given the real path of [Bus].
func Devices(bus string) []Device {
	entries, _ := os.ReadDir(filepath.Join(bus, "devices")) // a board may have no PCI bus
	devices := make([]Device, len(entries))
	for i, entry := range entries {
		devices[i] = Device(filepath.Join(bus, "devices", entry.Name()))
	}
	return devices
}

func (d Device) file(name string) string { return filepath.Join(string(d), name) }

// Text is empty for an attribute that the device lacks.
func (d Device) Text(attribute string) string {
	content, _ := os.ReadFile(d.file(attribute))
	return strings.TrimSpace(string(content))
}

// Number is 0 for an attribute that the device lacks.
func (d Device) Number(attribute string) int {
	number, _ := strconv.Atoi(d.Text(attribute))
	return number
}

// Linked names what a link leads to, such as the driver, or is empty.
func (d Device) Linked(link string) string {
	target, err := os.Readlink(d.file(link))
	if err != nil {
		return ""
	}
	return path.Base(target)
}

// Store writes to an attribute, which must exist.
func (d Device) Store(attribute, value string) error { return store(d.file(attribute), value) }

// Bind takes the device at an address from its driver, and gives it to another.
func Bind(host *sdk.Host, address, driver string) error {
	device := Device(host.Path(path.Join(Bus, "devices", address)))
	if driver == VFIO && device.Linked("iommu_group") == "" {
		return sdk.Permanent(fmt.Errorf("%s has no IOMMU group, which %s needs: "+
			"turn the IOMMU on in the firmware and on the kernel's command line", address, VFIO))
	}
	if err := device.Store("driver_override", driver); err != nil {
		return err
	}
	if device.Linked("driver") != "" {
		if err := device.Store("driver/unbind", address); err != nil {
			return err
		}
	}
	return store(host.Path(Bus+"/drivers_probe"), address)
}

func store(attribute, value string) error {
	file, err := os.OpenFile(attribute, os.O_WRONLY|os.O_TRUNC, 0)
	if err != nil {
		return err
	}
	_, err = file.WriteString(value)
	return errors.Join(err, file.Close())
}

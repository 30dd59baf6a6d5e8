package sriov

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

type config struct {
	addon.Config
	Cards     []card     `toml:"cards" doc:"The network cards on which to create virtual functions at every boot."`
	Resources []resource `toml:"resources" doc:"The pools of devices that pods may ask for. By default one pool, intel.com/intel_sriov_netdevice, has the virtual functions that are bound to iavf, i40evf, igbvf or ixgbevf."`
}

type card struct {
	Device    string `toml:"device" doc:"The card's interface name or PCI address."`
	Functions int    `toml:"functions" doc:"How many virtual functions to create. Once the card has some, a new number takes effect at the next boot."`
	Driver    string `toml:"driver" doc:"The driver to bind the virtual functions to. \"vfio-pci\" needs an IOMMU. By default, the kernel's choice."`
}

type resource struct {
	Name      string     `toml:"name" doc:"The part of the resource name after the slash: \"fast\" for a pod that asks for example.com/fast."`
	Prefix    string     `toml:"prefix" doc:"The part of the resource name before the slash. By default, \"intel.com\"."`
	Selectors sdk.Object `toml:"selectors" doc:"The SR-IOV device plugin's own selectors, such as vendors, devices, drivers and pfNames. Vendor and device IDs are those of the virtual function."`
}

// pools defaults to the drivers that only ever bind virtual functions, so that
// no whole card is handed to a pod.
func (c config) pools() []resource {
	if len(c.Resources) > 0 {
		return c.Resources
	}
	return []resource{{
		Name: "intel_sriov_netdevice", Selectors: sdk.Object{"drivers": []string{"iavf", "i40evf", "igbvf", "ixgbevf"}},
	}}
}

func (r resource) prefix() string { return cmp.Or(r.Prefix, "intel.com") }

func (r resource) String() string { return r.prefix() + "/" + r.Name }

var (
	pciAddress    = regexp.MustCompile(`^[0-9a-f]{4,}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]$`)
	interfaceName = regexp.MustCompile(`^\w[\w.-]{0,14}$`)
	driverName    = regexp.MustCompile(`^(\w[\w-]*)?$`)
	resourceName  = regexp.MustCompile(`^[A-Za-z0-9](\w{0,61}[A-Za-z0-9])?$`)
	domainName    = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$`)
)

// Validate reports every mistake in the table.
func (c config) Validate() error {
	var problems sdk.Problems
	for i, this := range c.Cards {
		at := fmt.Sprint("cards.", i)
		this.validate(&problems, at)
		if slices.ContainsFunc(c.Cards[:i], func(earlier card) bool { return earlier.Device == this.Device }) {
			problems.Add(at+".device", "%s is listed twice", this.Device)
		}
	}
	for i, this := range c.Resources {
		at := fmt.Sprint("resources.", i)
		this.validate(&problems, at)
		if slices.ContainsFunc(c.Resources[:i], func(earlier resource) bool { return earlier.String() == this.String() }) {
			problems.Add(at+".name", "%s is listed twice", this)
		}
	}
	return problems.Err()
}

func (c card) validate(problems *sdk.Problems, at string) {
	if !pciAddress.MatchString(c.Device) && !interfaceName.MatchString(c.Device) {
		problems.Add(at+".device", `must be an interface, or a PCI address such as "0000:3b:00.0"`)
	}
	if c.Functions < 1 {
		problems.Add(at+".functions", "must be at least 1")
	}
	if !driverName.MatchString(c.Driver) {
		problems.Add(at+".driver", `must be a driver's name, such as "vfio-pci"`)
	}
}

func (r resource) validate(problems *sdk.Problems, at string) {
	if !resourceName.MatchString(r.Name) {
		problems.Add(at+".name", "must be 1 to 63 letters, digits and inner underscores")
	}
	if !domainName.MatchString(r.prefix()) {
		problems.Add(at+".prefix", `must be a domain, such as "example.com"`)
	}
	if len(r.Selectors) == 0 {
		problems.Add(at+".selectors", `must select something, such as drivers = ["iavf"]`)
	}
}

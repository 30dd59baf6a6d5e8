package kubevirt

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
)

type config struct {
	addon.Config
	Emulation            bool        `toml:"emulation" doc:"Run virtual machines in software, which is slow, on nodes that have no /dev/kvm."`
	Modules              []string    `toml:"modules" local:"true" doc:"Kernel modules to load. Add kvm_intel or kvm_amd if nothing else loads them."`
	Replicas             int         `toml:"replicas" doc:"The number of replicas of virt-operator, virt-api and virt-controller. By default (0), one on a single node and two in a larger cluster."`
	FeatureGates         []string    `toml:"feature_gates" doc:"KubeVirt feature gates to enable. A gate that the running release has renamed or made permanent is translated or left out."`
	DisabledFeatureGates []string    `toml:"disabled_feature_gates" doc:"Beta feature gates to turn off. KubeVirt 1.9 has them on by default, and 1.7 ignores this key."`
	Guestfs              bool        `toml:"guestfs" doc:"Carry the container image that \"virtctl guestfs\" runs."`
	HostDevices          hostDevices `toml:"host_devices" doc:"Devices of the node that may be passed through to virtual machines."`
}

type hostDevices struct {
	PCI      []pciDevice      `toml:"pci" doc:"PCI devices that virtual machines may be given."`
	USB      []usbDevice      `toml:"usb" doc:"USB devices that virtual machines may be given."`
	Mediated []mediatedDevice `toml:"mediated" doc:"Mediated devices, such as virtual GPUs."`
}

type device struct {
	Resource string `toml:"resource" doc:"The resource name by which a virtual machine asks for the device, such as \"example.com/gpu\"."`
	External bool   `toml:"external" doc:"Leave it to another device plugin, such as SR-IOV's, to advertise the resource."`
}

type pciDevice struct {
	device
	ID string `toml:"id" doc:"The ID as VENDOR:DEVICE, as \"lspci -nn\" shows it."`
}

type usbDevice struct {
	device
	ID string `toml:"id" doc:"The ID as VENDOR:PRODUCT, as \"lsusb\" shows it."`
}

type mediatedDevice struct {
	device
	Type string `toml:"type" doc:"The name of the mediated type, such as GRID T4-1Q."`
}

var (
	gateName     = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9]*$`)
	deviceID     = regexp.MustCompile(`^[0-9A-Fa-f]{4}:[0-9A-Fa-f]{4}$`)
	resourceName = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]*[a-z0-9])?/[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?$`)
)

// Validate checks what can be checked without the manifests.
func (c config) Validate() error {
	var problems sdk.Problems
	if c.Replicas < 0 || c.Replicas > 255 {
		problems.Add("replicas", "must be from 1 to 255, or 0 to follow the cluster's size")
	}
	for i, gate := range c.FeatureGates {
		if !gateName.MatchString(gate) {
			problems.Add(fmt.Sprintf("feature_gates.%d", i), "%q is not the name of a feature gate", gate)
		}
	}
	for i, gate := range c.DisabledFeatureGates {
		if at := fmt.Sprintf("disabled_feature_gates.%d", i); !gateName.MatchString(gate) {
			problems.Add(at, "%q is not the name of a feature gate", gate)
		} else if slices.Contains(c.wantedGates(), gate) {
			problems.Add(at, "%s is also enabled, by feature_gates or host_devices; drop one of the two", gate)
		}
	}
	c.HostDevices.validate(&problems)
	return problems.Err()
}

func (h hostDevices) validate(problems *sdk.Problems) {
	check := func(list string, i int, d device, valid bool, key, want string) {
		at := fmt.Sprintf("host_devices.%s.%d.", list, i)
		if !resourceName.MatchString(d.Resource) {
			problems.Add(at+"resource", `must be DOMAIN/NAME, such as "example.com/gpu"`)
		}
		if !valid {
			problems.Add(at+key, "must be %s", want)
		}
	}
	const id = `two groups of four hexadecimal digits, such as "8086:1572"`
	for i, d := range h.PCI {
		check("pci", i, d.device, deviceID.MatchString(d.ID), "id", id)
	}
	for i, d := range h.USB {
		check("usb", i, d.device, deviceID.MatchString(d.ID), "id", id)
	}
	for i, d := range h.Mediated {
		check("mediated", i, d.device, d.Type != "", "type", "set")
	}
}

func (h hostDevices) empty() bool { return len(h.PCI)+len(h.USB)+len(h.Mediated) == 0 }

// permitted returns permittedHostDevices. With no devices it is empty, not absent, since absent permits any.
// Like the operator, it writes no empty list and no false.
func (h hostDevices) permitted() sdk.Object {
	permitted := sdk.Object{}
	add := func(list string, d device, selectorKey string, selector any) {
		entry := sdk.Object{"resourceName": d.Resource, selectorKey: selector}
		if d.External {
			entry["externalResourceProvider"] = true
		}
		permitted[list] = append(permitted.Objects(list), entry)
	}
	for _, d := range h.PCI {
		add("pciHostDevices", d.device, "pciVendorSelector", strings.ToUpper(d.ID))
	}
	for _, d := range h.USB {
		vendor, product, _ := strings.Cut(strings.ToLower(d.ID), ":")
		add("usb", d.device, "selectors", []any{sdk.Object{"vendor": vendor, "product": product}})
	}
	for _, d := range h.Mediated {
		add("mediatedDevices", d.device, "mdevNameSelector", d.Type)
	}
	return permitted
}

// mediatedTypes are those that virt-handler is to make and keep, as it spells them.
func (h hostDevices) mediatedTypes() []string {
	var types []string
	for _, d := range h.Mediated {
		if !d.External {
			types = append(types, strings.ReplaceAll(d.Type, " ", "_"))
		}
	}
	return types
}

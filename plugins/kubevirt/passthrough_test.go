package kubevirt

import (
	"fmt"
	"os"
	"testing"

	"keelson.dev/keelson/plugins/internal/pci"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/plugintest"
)

const (
	devicesName = "kubevirt-devices"
	cardAddress = "0000:3b:00.0"
	cardDir     = "/sys/devices/pci0000:3a/" + cardAddress + "/"
)

func link(t *testing.T, device *plugintest.Device, from, to string) {
	t.Helper()
	_ = os.Remove(device.Path(from)) // it may be new
	if err := os.Symlink(device.Path(to), device.Path(from)); err != nil {
		t.Fatal(err)
	}
}

func withCard(t *testing.T, id string) *plugintest.Device {
	t.Helper()
	device := addontest.Start(t, New(), fmt.Sprintf(`host_devices.pci = [{id = %q, resource = "example.com/nic"}]`, id))
	for file, text := range map[string]string{
		cardDir + "vendor": "0x8086\n", cardDir + "device": "0x15b8\n", cardDir + "driver_override": "",
		cardDir + "net/eth1/flags": "0x1002\n", pci.Bus + "/drivers/e1000e/unbind": "", pci.Bus + "/drivers_probe": "",
	} {
		device.WriteFile(file, text)
	}
	if err := os.Mkdir(device.Path(pci.Bus+"/devices"), 0o700); err != nil {
		t.Fatal(err)
	}
	link(t, device, pci.Bus+"/devices/"+cardAddress, cardDir)
	link(t, device, cardDir+"driver", pci.Bus+"/drivers/e1000e")
	link(t, device, cardDir+"iommu_group", "/sys/kernel/iommu_groups/7")
	return device
}

func TestAPCIDeviceIsBoundToVFIO(t *testing.T) {
	device := withCard(t, "8086:15B8")
	addontest.WantUnready(t, device.Check(devicesName), "not bound")
	device.Apply(devicesName)
	addontest.WantText(t, device.ReadFile(cardDir+"driver_override"), pci.VFIO)
	addontest.WantText(t, device.ReadFile(cardDir+"driver/unbind"), cardAddress)
	addontest.WantText(t, device.ReadFile(pci.Bus+"/drivers_probe"), cardAddress)
	link(t, device, cardDir+"driver", pci.Bus+"/drivers/vfio-pci")
	addontest.WantReady(t, device.Check(devicesName), "")
}

func TestTheNodeKeepsWhatItUses(t *testing.T) {
	for _, c := range []struct{ id, file, text, warning string }{
		{"8086:15b8", "net/eth1/flags", "0x1003\n", "eth1 up"},
		{"8086:15b8", "ata1/host0/target0:0:0/0:0:0:0/block/sda/size", "1", "a disk"},
		{"8086:15b8", "nvme/nvme0/model", "x", "a disk"},
		{"8086:15b8", "sriov_numvfs", "2", "virtual functions"},
		{"8086:1572", "sriov_numvfs", "0", ""},
	} {
		device := withCard(t, c.id)
		device.WriteFile(cardDir+c.file, c.text)
		device.Apply(devicesName)
		if device.ReadFile(cardDir+"driver/unbind") != "" {
			t.Errorf("with %+v the device was taken from its driver", c)
		}
		addontest.WantReady(t, device.Check(devicesName), c.warning)
	}
}

func TestMediatedDevicesAreMadeOrLeftAlone(t *testing.T) {
	const gpu = `host_devices.mediated = [{type = "GRID T4-1Q", resource = "a.b/c", external = %t}]`
	const patch = "[[patches]]\nkind = 'KubeVirt'\nname = 'kubevirt'\n" +
		"merge.spec.configuration.mediatedDevicesConfiguration.mediatedDeviceTypes = ['nvidia-222']"
	for config, want := range map[string]string{
		"":                      `"mediatedDevicesConfiguration":{"enabled":false}`,
		"version = '1.7.2'":     `"featureGates":["DisableMDEVConfiguration"]`,
		fmt.Sprintf(gpu, true):  `"mediatedDevicesConfiguration":{"enabled":false}`,
		fmt.Sprintf(gpu, false): `"mediatedDevicesConfiguration":{"mediatedDeviceTypes":["GRID_T4-1Q"]}`,
		patch:                   `"mediatedDevicesConfiguration":{"mediatedDeviceTypes":["nvidia-222"]}`,
	} {
		addontest.WantText(t, spec(t, addontest.Start(t, New(), config), "configuration"), want)
	}
}

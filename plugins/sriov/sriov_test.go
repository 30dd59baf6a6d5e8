package sriov

import (
	"fmt"
	"os"
	"slices"
	"testing"

	"keelson.dev/keelson/plugins/internal/addonkit/recipetest"
	"keelson.dev/keelson/plugins/internal/pci"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/plugintest"
)

// The tests' sysfs is plain files, with no kernel behind them.
const (
	physical = pci.Bus + "/devices/0000:3b:00.0/"
	virtual  = pci.Bus + "/devices/0000:3b:02.0/"
)

func newDevice(t *testing.T) *plugintest.Device {
	t.Helper()
	device := plugintest.New(t, New())
	addontest.Install(t, device.Root, name)
	for file, text := range map[string]string{
		physical + "class": "0x020000\n", physical + "sriov_totalvfs": "8\n", physical + "sriov_numvfs": "0\n",
		virtual + "driver_override": "", pci.Bus + "/drivers/iavf/unbind": "", pci.Bus + "/drivers_probe": "",
		"/sys/class/net/eth1/mtu": "1500",
	} {
		device.WriteFile(file, text)
	}
	link(t, device, "/sys/class/net/eth1/device", physical)
	link(t, device, physical+"virtfn0", virtual)
	link(t, device, virtual+"driver", pci.Bus+"/drivers/iavf")
	return device
}

func link(t *testing.T, device *plugintest.Device, from, to string) {
	t.Helper()
	_ = os.Remove(device.Path(from)) // it may be new
	if err := os.Symlink(device.Path(to), device.Path(from)); err != nil {
		t.Fatal(err)
	}
}

func TestEveryVersion(t *testing.T) {
	recipetest.Recipe{
		Name: name, Device: newDevice, Workload: sdk.DaemonSetReady(namespace, daemonSet).Object,
		Images: func(v addon.Version) []string {
			return []string{"ghcr.io/k8snetworkplumbingwg/sriov-network-device-plugin:" + v.Tag()}
		},
	}.Test(t)
}

func TestItNeedsACapableNetworkCard(t *testing.T) {
	for attribute, value := range map[string]string{"class": "0x030000", "sriov_totalvfs": "0"} {
		device := newDevice(t)
		device.WriteFile(physical+attribute, value)
		for _, component := range device.Describe("") {
			addontest.WantText(t, component.NotApplicable, "no SR-IOV")
		}
		if len(device.Component(name).Images) == 0 {
			t.Error("a workstation would leave the image out")
		}
	}
}

func TestFunctionsAreMadeAndNeverTakenAway(t *testing.T) {
	device := newDevice(t)
	device.Runtime.SetRunning(sdk.Container{Name: "kube-sriovdp", Namespace: namespace, Pod: "dp"})
	device.Kube.Put(sdk.Object{
		"apiVersion": "v1", "kind": "Pod", "metadata": sdk.Object{"namespace": namespace, "name": "dp"},
	})
	device.Describe(`cards = [{device = "eth1", functions = 4}]`)
	addontest.WantText(t, fmt.Sprint(device.Converge(functionsName)), "delete Pod kube-system/dp")

	device.Describe(`cards = [{device = "0000:3b:00.0", functions = 2}]`)
	device.Converge(functionsName)
	addontest.WantText(t, device.ReadFile(physical+"sriov_numvfs"), "4")
	addontest.WantText(t, fmt.Sprint(device.Check(functionsName).Warnings), "until the next boot")

	device.Describe(`cards = [{device = "eth1", functions = 9}]`)
	addontest.WantUnready(t, device.Check(functionsName), "lowered to 8")
	device.Describe(`cards = [{device = "eth9", functions = 1}]`)
	addontest.WantUnready(t, device.Check(functionsName), "called eth9")
}

func TestFunctionsAreBoundToTheirDriver(t *testing.T) {
	device := newDevice(t)
	device.Describe(`cards = [{device = "eth1", functions = 1, driver = "vfio-pci"}]`)
	addontest.WantText(t, fmt.Sprint(device.TryApply(functionsName)), "IOMMU")
	link(t, device, virtual+"iommu_group", "/sys/kernel/iommu_groups/7")
	device.Apply(functionsName)
	got := []string{
		device.ReadFile(virtual + "driver_override"), device.ReadFile(virtual + "driver/unbind"),
		device.ReadFile(pci.Bus + "/drivers_probe"),
	}
	if !slices.Equal(got, []string{"vfio-pci", "0000:3b:02.0", "0000:3b:02.0"}) {
		t.Errorf("sysfs was told %q", got)
	}
	addontest.WantUnready(t, device.Check(functionsName), "not bound")
	link(t, device, virtual+"driver", pci.Bus+"/drivers/vfio-pci")
	device.Converge(functionsName)
	if device.Check(functionsName).RecheckIn == 0 {
		t.Error("no event tells of a function that loses its driver, yet the Check asks for no other")
	}
}

func TestReadyMeansThatThisNodeOffersADevice(t *testing.T) {
	device := newDevice(t)
	device.Describe(`resources = [{name = "a", prefix = "example.com", selectors.pfNames = ["eth1"]},
  {name = "b", selectors.drivers = ["x"]}]`)
	device.Apply(name)
	device.Kube.MarkReady()
	addontest.WantText(t, device.Kube.Object(addon.ConfigMap(namespace, configMap)).String("data", "config.json"),
		`"resourcePrefix": "example.com"`, "eth1")
	facts, err := device.Facts.Node(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	report := func(boot, count string) sdk.Status {
		device.Kube.Put(sdk.Object{"apiVersion": "v1", "kind": "Node", "metadata": sdk.Object{"name": facts.Name},
			"status": sdk.Object{"nodeInfo": sdk.Object{"bootID": boot}, "allocatable": sdk.Object{"example.com/a": count}}})
		return device.Check(name)
	}
	addontest.WantUnready(t, report("earlier", "4"), "in this boot")
	addontest.WantUnready(t, report(facts.BootID, "0"), "example.com/a, intel.com/b")
	if status := report(facts.BootID, "4"); !status.Ready || len(status.Warnings) != 1 {
		t.Errorf("with one pool filled: %+v", status)
	}
}

func TestBadTablesAreRefused(t *testing.T) {
	device := plugintest.New(t, New())
	for table, reason := range map[string]string{
		`cards = [{device = "../x", functions = 1}]`:                             "cards.0.device",
		`cards = [{device = "eth1"}]`:                                            "cards.0.functions",
		`cards = [{device = "eth1", functions = 1, driver = "a b"}]`:             "cards.0.driver",
		`cards = [{device = "a", functions = 1}, {device = "a", functions = 2}]`: "twice",
		`resources = [{name = "a-b", selectors.drivers = ["x"]}]`:                "resources.0.name",
		`resources = [{name = "a"}]`:                                             "resources.0.selectors",
	} {
		addontest.WantRefusal(t, device, table, reason)
	}
}

package multus

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/plugins/internal/addonkit/recipetest"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/plugintest"
)

const confDir = "/etc/cni/net.d/"

func newDevice(t *testing.T) *plugintest.Device {
	t.Helper()
	device := plugintest.New(t, New())
	addontest.Install(t, device.Root, name)
	device.WriteFile(confDir+"10-primary.conflist", "{}")
	return device
}

func describeOn(t *testing.T, table string) *plugintest.Device {
	t.Helper()
	device := newDevice(t)
	device.Describe(table)
	return device
}

func configs(t *testing.T, device *plugintest.Device) []string {
	t.Helper()
	entries, err := os.ReadDir(device.Path(confDir))
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestEveryVersionInEachMode(t *testing.T) {
	for mode, suffix := range map[mode]string{thin: "", thick: "-thick"} {
		t.Run(string(mode), recipetest.Recipe{
			Name: name, Device: newDevice, Workload: mode.recipe("").Workload, Config: fmt.Sprintf("mode = %q", mode),
			Images: func(v addon.Version) []string {
				return []string{"ghcr.io/k8snetworkplumbingwg/multus-cni:" + v.Tag() + suffix}
			},
		}.Test)
	}
}

func TestItUsesTheEnginesFoldersAndTheImagesPlugins(t *testing.T) {
	for mode, wanted := range map[mode][]string{
		thin:  {"--multus-kubeconfig-file-host=/engine/net.d/multus.d/", "--additional-bin-dir=/usr/lib/cni"},
		thick: {`"binDir": "/usr/lib/cni"`, "mountPath: /usr/lib/cni", "mountPath: /engine/bin"},
	} {
		device := describeOn(t, fmt.Sprintf("mode = %q", mode))
		device.Facts.SetOutput(sdk.EngineFiles, sdk.OutputCNIConfigDir, "/engine/net.d")
		device.Facts.SetOutput(sdk.EngineFiles, sdk.OutputCNIBinDir, "/engine/bin")
		text, err := manifest.Marshal(device.Render(name)...)
		if err != nil {
			t.Fatal(err)
		}
		addontest.WantText(t, string(text), append(wanted, " path: /engine/net.d", " path: /engine/bin")...)
	}
}

func TestReadyNeedsTheBinaryAndTheFirstConfig(t *testing.T) {
	device := describeOn(t, "")
	device.Converge(nodeName)
	device.Apply(name)
	device.Kube.MarkReady()
	addontest.WantUnready(t, device.Check(name), "/opt/cni/bin/multus")
	device.WriteFile("/opt/cni/bin/multus", "a program")
	addontest.WantUnready(t, device.Check(name), generatedConf)
	device.WriteFile(confDir+generatedList, "{}")
	device.Converge(name)
	device.WriteFile(confDir+"00-early.conf", "{}")
	addontest.WantUnready(t, device.Check(name), "bypass Multus")
}

func TestItWaitsForTheAPIsService(t *testing.T) {
	if after := describeOn(t, "").Component(name).After; !slices.Contains(after, "kube-proxy") {
		t.Errorf("it comes after %q only", after)
	}
}

func TestWithNoPrimaryNetworkItSaysSo(t *testing.T) {
	device := describeOn(t, "")
	device.Facts.SetOutput(sdk.EngineFiles, sdk.OutputCNIConfigDir, "/empty")
	device.Apply(name)
	device.Kube.MarkReady()
	addontest.WantUnready(t, device.Check(name), "a primary pod network")
}

func TestThePrimaryNetworkNeverComesFirst(t *testing.T) {
	device := describeOn(t, `version = "99.0.0"`) // even with no manifests
	if c := device.Component(nodeName); c.Invalid != "" || !slices.Contains(c.Before, sdk.Kubelet) {
		t.Errorf("the barrier does not block the kubelet: %+v", c)
	}
	device.WriteFile(confDir+generatedConf, "from before a power cut")
	device.Converge(nodeName)
	if got, want := configs(t, device), []string{barrierFile, "10-primary.conflist"}; !slices.Equal(got, want) {
		t.Errorf("at boot the configs are %q, want %q", got, want)
	}

	device.Runtime.SetRunning(sdk.Container{Name: "kube-multus", Namespace: namespace})
	device.WriteFile(confDir+generatedList, "{}")
	device.Converge(nodeName)
	if first := configs(t, device)[0]; first != generatedList {
		t.Errorf("while Multus runs, the runtime would load %s", first)
	}
}

func TestRemovalHandsThePrimaryNetworkBack(t *testing.T) {
	device := describeOn(t, "dhcp = true")
	device.WriteFile(dhcpSocket, "")
	device.Converge(nodeName)
	device.Converge(dhcpName)
	device.WriteFile(confDir+generatedConf, "{}")
	device.Writes()
	for _, dryRun := range []bool{true, false} {
		for _, component := range slices.Backward(device.Names()) {
			device.Remove(component, sdk.Removal{DryRun: dryRun})
		}
		if writes := device.Writes(); dryRun && len(writes) > 0 {
			t.Errorf("the dry run did %q", writes)
		}
	}
	got := configs(t, device)
	if !slices.Equal(got, []string{"10-primary.conflist"}) || device.Services.Running(dhcpService) {
		t.Errorf("left %q, with DHCP running: %t", got, device.Services.Running(dhcpService))
	}
}

func TestItFindsAlpinesPlugins(t *testing.T) {
	for _, mode := range []mode{thin, thick} {
		device := describeOn(t, "")
		device.WriteFile("/usr/libexec/cni/bridge", "a program")
		device.Describe(fmt.Sprintf("mode = %q", mode))
		text, err := manifest.Marshal(device.Render(name)...)
		if err != nil || !strings.Contains(string(text), "/usr/libexec/cni") ||
			strings.Contains(string(text), "/usr/lib/cni") {
			t.Errorf("%s: %v:\n%s", mode, err, text)
		}
	}
}

package flannel

import (
	"net/netip"
	"slices"
	"strings"
	"testing"

	"keelson.dev/keelson/plugins/internal/addonkit/recipetest"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/cni"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/plugintest"
)

func newDevice(t *testing.T) *plugintest.Device {
	t.Helper()
	device := plugintest.New(t, New())
	addontest.Install(t, device.Root, name)
	return device
}

func TestEveryVersion(t *testing.T) {
	recipetest.Recipe{
		Name: name, Device: newDevice, Workload: network{}.recipe().Workload, OnWitness: true,
		Images: func(v addon.Version) []string {
			return []string{"ghcr.io/flannel-io/flannel-cni-plugin:v1.9.1-flannel3", "ghcr.io/flannel-io/flannel:" + v.Tag()}
		},
	}.Test(t)
}

func TestTheBoardsSettingsReachFlannelAndRestartIt(t *testing.T) {
	render := func(subnet, table string) (text, settings string) {
		device := newDevice(t)
		device.Board.Cluster.PodSubnet = netip.MustParsePrefix(subnet)
		device.Facts.SetOutput(sdk.EngineFiles, sdk.OutputCNIBinDir, "/engine/bin")
		device.Describe(table)
		objects := device.Render(name)
		all, err := manifest.Marshal(objects...)
		if err != nil {
			t.Fatal(err)
		}
		template := addon.Find(objects, "DaemonSet", daemonSet).Object("spec", "template")
		return string(all), template.String("metadata", "annotations", addon.ConfigAnnotation)
	}
	plain, before := render("10.42.0.0/16", "")
	addontest.WantText(t, plain, `"Network": "10.42.0.0/16"`, `"Type": "vxlan"`, "--ip-masq", "--iface=$(NODE_ADDRESS)",
		"path: /engine/bin", cni.LeaseDir)
	other, after := render("fd00:1::/56", "backend = 'host-gw'\nmasquerade = false\nnftables = true")
	addontest.WantText(t, other, `"IPv6Network": "fd00:1::/56"`, `"EnableIPv4": false`, `"Type": "host-gw"`,
		`"EnableNFTables": true`)
	if strings.Contains(other, "--ip-masq") || before == after {
		t.Errorf("it still masquerades, or its pods would keep the settings %q", before)
	}
}

func TestItReachesTheAPIWithoutKubeProxyWhereItCan(t *testing.T) {
	device := newDevice(t)
	device.Kube.Put(manifest.MustParse("service", []byte(`{apiVersion: v1, kind: Service,
  metadata: {namespace: default, name: kubernetes}, spec: {ports: [{targetPort: 7443}]}}`))...)
	wantAPI := func(want string) {
		t.Helper()
		device.Describe("")
		workload := addon.Find(device.Render(name), "DaemonSet", daemonSet)
		got := addon.Env(workload, "KUBERNETES_SERVICE_HOST") + ":" + addon.Env(workload, "KUBERNETES_SERVICE_PORT")
		if got != want {
			t.Errorf("the API is at %q, want %q", got, want)
		}
	}
	wantAPI("$(NODE_ADDRESS):7443")
	device.Facts.SetMembers(sdk.Member{Name: "a"}, sdk.Member{Name: "b"})
	wantAPI(":")
	device.Board.Cluster.Endpoint = "192.0.2.1:6443"
	wantAPI("192.0.2.1:6443")
}

func TestTheBridgeStaysOffWithoutManifests(t *testing.T) {
	device := plugintest.Start(t, New(), "")
	choice, err := sdk.Contributed[cni.Choice](t.Context(), device.Host(), sdk.PodNetwork)
	if err != nil || choice.Provider != name || device.Component(nodeName).Invalid != "" {
		t.Errorf("the choice is %+v (%v)", choice, err)
	}
}

func TestReadyNeedsItsFilesAndNoOtherNetworkAndRemovalDeletesThem(t *testing.T) {
	device := newDevice(t)
	device.Describe("")
	addontest.WantUnready(t, device.Check(nodeName), "CNI plugin bridge")
	device.Apply(name)
	device.Kube.MarkReady()
	files := []string{"/opt/cni/bin/flannel", "/etc/cni/net.d/" + configFile, subnetFile}
	for _, file := range files {
		addontest.WantUnready(t, device.Check(name), file)
		device.WriteFile(file, "written")
	}
	device.WriteFile("/etc/cni/net.d/00-multus.conf", "{}")
	device.Converge(name)
	device.WriteFile("/etc/cni/net.d/10-calico.conflist", "{}")
	addontest.WantUnready(t, device.Check(name), "second pod network")

	device.Remove(nodeName, sdk.Removal{DryRun: true})
	device.Writes()
	device.Remove(nodeName, sdk.Removal{})
	writes := device.Writes()
	if len(writes) != len(files) ||
		slices.ContainsFunc(files, func(file string) bool { return !slices.Contains(writes, "remove "+file) }) {
		t.Errorf("the removal did %q", writes)
	}
}

package main

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"keelson.dev/keelson/host/hosttest/kubetest"
	"keelson.dev/keelson/host/services/kube"
	"keelson.dev/keelson/sdk"
	"keelson.dev/keelson/sdk/addon"
	"keelson.dev/keelson/sdk/addon/addontest"
	"keelson.dev/keelson/sdk/manifest"
	"keelson.dev/keelson/sdk/plugintest"
)

// operatorConfigs has for each operator's plugin the defaults, and then every
// key that reaches an object.
func operatorConfigs() map[string][]string {
	return map[string][]string{
		"longhorn": {"", `
replicas = 2
ui = false
settings.storage-over-provisioning-percentage = 150
storage_classes.vm = { default = true, migratable = true, retain = true, parameters = { diskSelector = "ssd" } }
csi_files."/usr/local/sbin/nsmounter" = "/nsmounter"`},
		"kubevirt": {"", `
emulation = true
replicas = 3
feature_gates = ["Template", "Sidecar"]
disabled_feature_gates = ["ImageVolume"]
host_devices.pci = [{ id = "8086:1572", resource = "example.com/nic", external = true }]
host_devices.usb = [{ id = "046d:c52b", resource = "example.com/mouse" }]
host_devices.mediated = [{ type = "GRID T4-1Q", resource = "example.com/gpu" }]`},
		"cdi": {"", `
feature_gates = ["DataVolumeClaimAdoption"]
scratch_storage_class = "longhorn"
insecure_registries = ["registry.example:5000"]`},
	}
}

// TestOperatorsPassTheRealSchemas applies as the host does, server-side and
// strictly. Each generation of releases gets its own API server, so that no
// resource is validated by another release's schema.
func TestOperatorsPassTheRealSchemas(t *testing.T) {
	generations := 0
	for name := range operatorConfigs() {
		generations = max(generations, len(addontest.Versions(t, name)))
	}
	for generation := range generations {
		t.Run(fmt.Sprint("generation ", generation), func(t *testing.T) {
			client := connect(t)
			for name, configs := range operatorConfigs() {
				if versions := addontest.Versions(t, name); generation < len(versions) {
					t.Run(name+" "+versions[generation].String(), func(t *testing.T) {
						applyEach(t, client, name, fmt.Sprintf("version = %q\n", versions[generation]), configs)
					})
				}
			}
		})
	}
}

func applyEach(t *testing.T, client *kube.Client, name, version string, configs []string) {
	device := plugintest.New(t, plugins()[name]())
	addontest.Install(t, device.Root, name)
	device.WriteFile("/nsmounter", "#!/bin/sh\n")
	var objects []sdk.Object
	for _, config := range configs {
		device.Describe(version + config)
		objects = device.Render(name)
		set := kube.Set{Name: name, Manager: "keelson-" + name, Objects: objects}
		if err := client.ApplySet(t.Context(), set); err != nil {
			t.Fatal(err)
		}
		device.Facts.SetMembers(sdk.Member{Name: "node-1"}, sdk.Member{Name: "node-2"})
		device.Facts.Contribute(sdk.Contribute("import-proxy", map[string]string{
			"httpProxy": "http://a", "httpsProxy": "http://a", "noProxy": "b",
		}))
	}
	admin := client.For("keelson-" + name)
	if name == "longhorn" {
		snapshots := kube.Set{
			Name: name + "-snapshots", Manager: "keelson-" + name, Objects: device.Render(name + "-snapshots"),
		}
		addontest.WantError(t, client.ApplySet(t.Context(), snapshots), "")
		const snapshot = `{apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, ` +
			`metadata: {namespace: default, name: s}, spec: {source: {%s}}}`
		for _, c := range []struct{ source, refusal string }{
			{"", "spec.source"}, {"persistentVolumeClaimName: a", ""}, {"persistentVolumeClaimName: b", "cannot change"},
		} {
			parsed := manifest.MustParse("snapshot", fmt.Appendf(nil, snapshot, c.source))
			addontest.WantError(t, admin.Apply(t.Context(), parsed...), c.refusal)
		}
		// Its class is text in a ConfigMap, and its uninstaller is no part of the set.
		class := addon.Find(objects, "ConfigMap", "longhorn-storageclass").String("data", "storageclass.yaml")
		device.Kube.Put(addon.Find(objects, "DaemonSet", "longhorn-manager"))
		device.Remove(name, sdk.Removal{})
		others := manifest.MustParse("class", []byte(class))
		for _, object := range device.Kube.Objects() {
			object["metadata"] = sdk.Object{"name": object.Ref().Name, "namespace": object.Ref().Namespace}
			others = append(others, object)
		}
		addontest.WantError(t, admin.Apply(t.Context(), others...), "")
		return
	}
	for _, object := range objects {
		if strings.EqualFold(object.Ref().Kind, name) {
			object.Set(true, "spec", "misspelt")
			addontest.WantError(t, admin.Apply(t.Context(), object), "misspelt")
		}
	}
}

func TestWorkloadsPassTheRealSchemas(t *testing.T) {
	client := connect(t)
	for name, configs := range map[string][]string{
		"multus": {"", `mode = "thick"`}, "flannel": {""}, "descheduler": {""}, "sriov": {""},
	} {
		addontest.EachVersion(t, name, func(t *testing.T, version addon.Version) {
			device := plugintest.New(t, plugins()[name]())
			addontest.Install(t, device.Root, name)
			for _, config := range configs {
				device.Describe(fmt.Sprintf("version = %q\n%s", version, config))
				objects := device.Component(name).Objects
				if len(objects) == 0 {
					t.Fatalf("%s has no objects", name)
				}
				set := kube.Set{Name: name, Manager: "keelson-" + name, Objects: objects}
				if err := client.ApplySet(t.Context(), set); err != nil {
					t.Errorf("%s: %v", name, err)
				}
			}
		})
	}
}

// connect returns a client of a new API server.
func connect(t *testing.T) *kube.Client {
	t.Helper()
	client := kube.New(kube.Options{Node: func(context.Context) (sdk.NodeFacts, error) {
		return sdk.NodeFacts{Name: "node-1"}, nil
	}})
	t.Cleanup(client.Close)
	client.Use(kubetest.Start(t).Kubeconfig)
	return client
}
